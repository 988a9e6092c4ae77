// A small fp32 matrix product, for operands that are already in cache. See simd-inl.h for the guard.

#if defined(TRAINFARE_MULTIPLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINFARE_MULTIPLY_INL_H
#undef TRAINFARE_MULTIPLY_INL_H
#else
#define TRAINFARE_MULTIPLY_INL_H
#endif

#include <array>

#include "backend/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {

// c[rows x columns] = a[rows x depth] * b[depth x columns]. `b` and `c` are row-major without gaps, and
// `columns` is a multiple of the vector length. Strides let `a` be transposed.
struct Product {
  const float* a;
  std::int64_t a_row_stride;
  std::int64_t a_depth_stride;
  const float* b;
  float* c;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  bool adds_to_c = false;
  // What the next product will miss in cache. A line of it is fetched beside each step of the arithmetic.
  const float* upcoming = nullptr;
};

// One block of c, held in registers throughout.
template <int kRows, int kVectors>
HWY_NOINLINE void multiply_block(Product& product, std::int64_t row, std::int64_t column) {
  const std::int64_t columns = product.columns;
  const std::int64_t row_stride = product.a_row_stride;
  const float* a = product.a + (row * row_stride);
  const float* b = product.b + column;
  float* c = product.c + (row * columns) + column;
  constexpr std::int64_t kLineFloats = 16;
  const float* upcoming = product.upcoming;
  product.upcoming += product.depth * kLineFloats;

  std::array<std::array<Vector, kVectors>, kRows> sums;
  HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) {
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = product.adds_to_c ? load(c + (i * columns) + (j * kLanes)) : splat(0);
    }
  }
  for (std::int64_t k = 0; k < product.depth; ++k, a += product.a_depth_stride, b += columns) {
    __builtin_prefetch(upcoming + (k * kLineFloats), 0, 2);
    std::array<Vector, kVectors> right;
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) right[j] = load(b + (j * kLanes));
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) {
      const Vector left = splat(a[i * row_stride]);
      HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(left, right[j], sums[i][j]);
    }
  }
  HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) {
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) store(sums[i][j], c + (i * columns) + (j * kLanes));
  }
}

// All the panels of this width that fit from `column` on. Returns the first column left over.
template <int kVectors>
HWY_INLINE std::int64_t multiply_panels(Product& product, std::int64_t column) {
  for (; column + (kVectors * kLanes) <= product.columns; column += kVectors * kLanes) {
    std::int64_t row = 0;
    for (; row + 6 <= product.rows; row += 6) multiply_block<6, kVectors>(product, row, column);
    for (; row + 2 <= product.rows; row += 2) multiply_block<2, kVectors>(product, row, column);
    if (row < product.rows) multiply_block<1, kVectors>(product, row, column);
  }
  return column;
}

HWY_INLINE void multiply(Product product) {
  std::int64_t column = 0;
  if constexpr (HWY_REGISTERS >= 32) column = multiply_panels<4>(product, column);
  multiply_panels<1>(product, multiply_panels<2>(product, column));
}

}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
