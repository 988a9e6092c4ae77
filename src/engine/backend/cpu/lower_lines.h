#pragma once

// A 1xn or nx1 convolution at stride 1, as a GEMM for each term of its lines' transforms: see
// kernels/line_basis.h. The transforms are small GEMMs too.

#include "engine/backend/cpu/lowering.h"

namespace trainfare::backend::cpu {

// Whether a convolution has a shape that they take, and is large enough to gain from them.
bool suits_lines(const graph::Geometry& at, std::int64_t out_channels);

void lower_line_convolution(Lowering& lowering, graph::Value value, const graph::Geometry& at);
void lower_line_input_gradient(Lowering& lowering, graph::Value value, const graph::Geometry& at);
void lower_line_filter_gradient(Lowering& lowering, graph::Value value, const graph::Geometry& at);

}  // namespace trainfare::backend::cpu
