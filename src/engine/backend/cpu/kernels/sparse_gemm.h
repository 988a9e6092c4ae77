#pragma once

// A GEMM whose left operand has come through a ReLU, which zeroes about half of it. A bit for each
// element picks the rows of the right operand that are needed, from a panel that stays in the first cache.

#include "engine/backend/cpu/kernels/blocked_gemm.h"

namespace trainfare::backend::cpu::kernels::sparse {

// The share of the left operand that may be nonzero, at most, for this to be quicker than taking all of it.
double gemm_pays_below(std::int64_t columns);

std::int64_t gemm_scratch_bytes();

// Does what kernels::multiply_tile does, without a gate or a bypass, for a right operand that is not
// transposed.
void multiply_tile(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch);

}  // namespace trainfare::backend::cpu::kernels::sparse
