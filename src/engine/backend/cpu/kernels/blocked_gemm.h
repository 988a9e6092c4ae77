#pragma once

// A large fp32 GEMM, blocked and packed as Goto and van de Geijn describe (2008). Unlike a
// library's, it packs weights as it goes, and ends with the sums and the ReLU's gradient that usually follow
// it.

#include "engine/backend/cpu/kernels/reals.h"
#include "engine/graph/window.h"

namespace trainfare::backend::cpu::kernels {

inline constexpr std::int64_t kLineFloats = 16;  // In a cache line.

// Row-major, or the transpose of a matrix that is.
struct Matrix {
  const float* data = nullptr;
  std::int64_t stride = 0;
  bool is_transposed = false;

  [[nodiscard]] Matrix from_column(std::int64_t column) const {
    return {data == nullptr ? nullptr : data + (is_transposed ? column * stride : column), stride,
            is_transposed};
  }
};

// result = (left * right + addend, or zero where the gate is not positive) + bypass. The addend, the gate and
// the bypass may be null, and are never transposed.
struct BlockedGemm {
  static constexpr std::int64_t kMostColumns = 256;
  static constexpr std::int64_t kDepthAtOnce = 256;
  static constexpr std::int64_t kRowsAtOnce = 96;
  // Each tile packs its own part of the right operand, which takes as long as about ten rows.
  static constexpr std::int64_t kLeastRows = 300;
  static constexpr std::int64_t kScratchFloats = kDepthAtOnce * (kMostColumns + kRowsAtOnce);

  Matrix left;
  Matrix right;
  float* result = nullptr;
  std::int64_t result_stride = 0;
  Matrix addend;
  Matrix gate;
  Matrix bypass;
};

// One tile of the result, of kMostColumns at most, over some of the depth.
void multiply_tile(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch);

// Some rows of the matrix that has a row for each window: its pixels, with zeros for padding.
void copy_patches(const graph::Geometry& at, const float* images, Range windows, float* patches);

}  // namespace trainfare::backend::cpu::kernels
