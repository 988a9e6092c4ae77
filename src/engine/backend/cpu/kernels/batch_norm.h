#pragma once

// The two passes that batch normalisation and its gradient are made of. Each takes rows of `channels`
// elements.

#include "engine/backend/cpu/kernels/reals.h"

namespace trainfare::backend::cpu::kernels {

// With d = x - centre, writes each channel's sum of g, and then its sum of g * d. A null `g` stands for d.
// `sums` needs as much room again to work in.
void sum_about(Reals x, const float* centre, Reals g, std::int64_t rows, std::int64_t channels, float* sums);

// y = (x - centre) * factor + other * other_factor + offset, where all but x and `other` go by channel.
struct Affine {
  const float* centre = nullptr;
  const float* factor = nullptr;
  const float* other_factor = nullptr;
  const float* offset = nullptr;
  bool has_relu = false;
};
// `other` may be null.
void apply_affine(const Affine& affine, Reals x, Reals other, Rows y, std::int64_t rows,
                  std::int64_t channels);

}  // namespace trainfare::backend::cpu::kernels
