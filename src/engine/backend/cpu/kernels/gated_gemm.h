#pragma once

// A GEMM whose result goes through a ReLU's gradient, which discards about half of it. Only the elements that
// pass are computed, each as a dot product. This is known as a sampled product, or SDDMM.

#include "engine/backend/cpu/kernels/blocked_gemm.h"

namespace trainfare::backend::cpu::kernels::gated {

// The share of the result that may pass the gate, at most, for this to be quicker than computing all of it.
double pays_below(std::int64_t depth);

std::int64_t scratch_bytes();

// Does what kernels::multiply_tile does, for a GEMM with a gate in which only the right operand is
// transposed.
void multiply_tile(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch);

}  // namespace trainfare::backend::cpu::kernels::gated
