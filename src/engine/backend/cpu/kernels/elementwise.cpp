#include "engine/backend/cpu/kernels/elementwise.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backend/cpu/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "engine/backend/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {
namespace {

template <class T>
void scale_from(const T* x, float factor, Reals result, std::int64_t count) {
  with_types(
      [&](auto* y) HWY_ATTR {
        for_vectors(count, [&](auto i, auto n) HWY_ATTR { store(load(x + i, n) * splat(factor), y + i, n); });
      },
      result);
}

void scale_simd(const float* x, float factor, Reals y, std::int64_t count) {
  scale_from(x, factor, y, count);
}

void scale_bytes_simd(const std::uint8_t* x, float factor, Reals y, std::int64_t count) {
  scale_from(x, factor, y, count);
}

void add_simd(Reals left, Reals right, Reals result, std::int64_t count) {
  with_types(
      [&](auto* a, auto* b, auto* y) HWY_ATTR {
        for_vectors(count,
                    [&](auto i, auto n) HWY_ATTR { store(load(a + i, n) + load(b + i, n), y + i, n); });
      },
      left, right, result);
}

void bias_add_simd(Reals source, const float* bias, Reals result, std::int64_t rows, std::int64_t columns) {
  with_types(
      [&](auto* x, auto* y) HWY_ATTR {
        for (std::int64_t row = 0; row < rows; ++row, x += columns, y += columns) {
          for_vectors(columns,
                      [&](auto i, auto n) HWY_ATTR { store(load(x + i, n) + load(bias + i, n), y + i, n); });
        }
      },
      source, result);
}

void keep_where_positive_simd(Reals gates, Reals source, Reals result, std::int64_t count) {
  with_types(
      [&](auto* gate, auto* x, auto* y) HWY_ATTR {
        for_vectors(count, [&](auto i, auto n) HWY_ATTR {
          store(hn::IfThenElseZero(load(gate + i, n) > splat(0), load(x + i, n)), y + i, n);
        });
      },
      gates, source, result);
}

void dropout_simd(Reals source, RandomKey key, float keep, Reals result, std::int64_t count) {
  with_types(
      [&](auto* x, auto* y) HWY_ATTR {
        constexpr std::uint32_t kBlock = 256;
        std::array<float, kBlock> draws;
        for (std::int64_t first = 0; first < count; first += kBlock) {
          // The compiler vectorises the generator, so it is written only once.
          for (std::uint32_t i = 0; i < kBlock; ++i)
            draws[i] = key.uniform(static_cast<std::uint32_t>(first) + i);
          for_vectors(std::min<std::int64_t>(kBlock, count - first), [&](auto i, auto n) HWY_ATTR {
            const Vector scaled = load(x + first + i, n) * splat(1 / keep);
            store(hn::IfThenElseZero(load(draws.data() + i, n) < splat(keep), scaled), y + first + i, n);
          });
        }
      },
      source, result);
}

void copy_rows_simd(Rows from, Reals addend, Rows to, std::int64_t rows, std::int64_t columns,
                    bool has_relu) {
  with_types(
      [&](auto* x, auto* other, auto* y) HWY_ATTR {
        for (std::int64_t row = 0; row < rows; ++row) {
          for_vectors(columns, [&](auto i, auto n) HWY_ATTR {
            const Vector value = plus(load(x + (row * from.stride) + i, n), other, (row * columns) + i, n);
            store(has_relu ? hn::ZeroIfNegative(value) : value, y + (row * to.stride) + i, n);
          });
        }
      },
      from.first, addend, to.first);
}

void add_rows_simd(Reals source, float* sums, std::int64_t rows, std::int64_t columns) {
  with_types(
      [&](auto* x) HWY_ATTR {
        constexpr std::int64_t kRowsAtOnce = 32;  // Summed in a register, which also keeps rounding small.
        for (std::int64_t first = 0; first < rows; first += kRowsAtOnce) {
          const std::int64_t end = std::min(rows, first + kRowsAtOnce);
          for_vectors(columns, [&](auto i, auto n) HWY_ATTR {
            Vector sum = splat(0);
            for (std::int64_t row = first; row < end; ++row) sum += load(x + (row * columns) + i, n);
            store(load(sums + i, n) + sum, sums + i, n);
          });
        }
      },
      source);
}

float sum_of_squares_simd(const float* x, std::int64_t count) {
  constexpr std::int64_t kBlock = 1024;
  double total = 0;
  for (std::int64_t first = 0; first < count; first += kBlock) {
    Vector sum = splat(0);
    for_vectors(std::min(kBlock, count - first), [&](auto i, auto n) HWY_ATTR {
      const Vector value = load(x + first + i, n);
      sum += value * value;
    });
    total += hn::ReduceSum(kFloats, sum);
  }
  return static_cast<float>(total);
}

}  // namespace
}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainfare::backend::cpu::kernels {

HWY_EXPORT(scale_simd);
void scale(const float* x, float factor, Reals y, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(scale_simd)(x, factor, y, count);
}

HWY_EXPORT(scale_bytes_simd);
void scale_bytes(const std::uint8_t* x, float factor, Reals y, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(scale_bytes_simd)(x, factor, y, count);
}

HWY_EXPORT(add_simd);
void add(Reals a, Reals b, Reals y, std::int64_t count) { HWY_DYNAMIC_DISPATCH(add_simd)(a, b, y, count); }

HWY_EXPORT(bias_add_simd);
void bias_add(Reals x, const float* bias, Reals y, std::int64_t rows, std::int64_t columns) {
  HWY_DYNAMIC_DISPATCH(bias_add_simd)(x, bias, y, rows, columns);
}

HWY_EXPORT(keep_where_positive_simd);
void keep_where_positive(Reals gate, Reals x, Reals y, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(keep_where_positive_simd)(gate, x, y, count);
}

HWY_EXPORT(dropout_simd);
void dropout(Reals x, RandomKey key, float keep, Reals y, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(dropout_simd)(x, key, keep, y, count);
}

HWY_EXPORT(copy_rows_simd);
void copy_rows(Rows from, Reals addend, Rows to, std::int64_t rows, std::int64_t columns, bool has_relu) {
  HWY_DYNAMIC_DISPATCH(copy_rows_simd)(from, addend, to, rows, columns, has_relu);
}

void transpose(const float* from, std::int64_t rows, std::int64_t columns, Range taken, float* to,
               bool adds) {
  constexpr std::int64_t kRowsAtOnce = 8;  // More could share one set of the cache.
  for (std::int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const std::int64_t end = std::min(rows, first + kRowsAtOnce);
    for (std::int64_t column = taken.begin; column < taken.end; ++column) {
      float* line = to + (column * rows);
      for (std::int64_t row = first; row < end; ++row)
        line[row] = from[(row * columns) + column] + (adds ? line[row] : 0);
    }
  }
}

HWY_EXPORT(add_rows_simd);
void add_rows(Reals x, float* sums, std::int64_t rows, std::int64_t columns) {
  HWY_DYNAMIC_DISPATCH(add_rows_simd)(x, sums, rows, columns);
}

HWY_EXPORT(sum_of_squares_simd);
float sum_of_squares(const float* x, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(sum_of_squares_simd)(x, count);
}

}  // namespace trainfare::backend::cpu::kernels
#endif
