#pragma once

#include "base/random.h"
#include "engine/backend/cpu/kernels/reals.h"

namespace trainfare::backend::cpu::kernels {

void scale(const float* x, float factor, Reals y, std::int64_t count);
void scale_bytes(const std::uint8_t* x, float factor, Reals y, std::int64_t count);
void add(Reals a, Reals b, Reals y, std::int64_t count);
void bias_add(Reals x, const float* bias, Reals y, std::int64_t rows, std::int64_t columns);
// y = x where gate > 0, and 0 elsewhere: a ReLU and its gradient.
void keep_where_positive(Reals gate, Reals x, Reals y, std::int64_t count);
// One example.
void dropout(Reals x, RandomKey key, float keep, Reals y, std::int64_t count);

// `addend` may be null.
void copy_rows(Rows from, Reals addend, Rows to, std::int64_t rows, std::int64_t columns, bool has_relu);
// Writes or adds some columns of a matrix to those rows of its transpose.
void transpose(const float* from, std::int64_t rows, std::int64_t columns, Range taken, float* to, bool adds);

void add_rows(Reals x, float* sums, std::int64_t rows, std::int64_t columns);
float sum_of_squares(const float* x, std::int64_t count);

}  // namespace trainfare::backend::cpu::kernels
