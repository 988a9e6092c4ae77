#include "backend/cpu/kernels/pooling.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/pooling.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {
namespace {

// The inputs along one axis that a window starting at `start` covers.
HWY_INLINE Range inputs_under(std::int64_t start, std::int64_t size, std::int64_t inputs) {
  return {std::max<std::int64_t>(start, 0), std::min(start + size, inputs)};
}

// The windows along one axis that cover an input, whose place counts the padding.
HWY_INLINE Range windows_over(std::int64_t place, std::int64_t size, std::int64_t stride,
                              std::int64_t outputs) {
  return {std::max<std::int64_t>(place - size + stride, 0) / stride, std::min((place / stride) + 1, outputs)};
}

template <class T>
void pool_example(const graph::Geometry at, const T* x, T* y, std::uint8_t* winners) {
  for (std::int64_t out_row = 0; out_row < at.output.rows; ++out_row) {
    const std::int64_t top = (out_row * at.stride.rows) - at.pad_before.rows;
    const Range rows = inputs_under(top, at.size.rows, at.input.rows);
    for (std::int64_t out_column = 0; out_column < at.output.columns; ++out_column) {
      const std::int64_t left = (out_column * at.stride.columns) - at.pad_before.columns;
      const Range columns = inputs_under(left, at.size.columns, at.input.columns);
      for_vectors(at.channels, [&](std::int64_t channel, auto n) HWY_ATTR {
        const auto position_of = [&](std::int64_t row) HWY_ATTR {
          return splat(static_cast<float>(((row - top) * at.size.columns) + columns.begin - left));
        };
        Vector best = splat(-std::numeric_limits<float>::infinity());
        Vector winner = position_of(rows.begin);
        for (std::int64_t row = rows.begin; row < rows.end; ++row) {
          Vector position = position_of(row);
          for (std::int64_t column = columns.begin; column < columns.end; ++column, position += splat(1)) {
            const Vector value = load(x + (((row * at.input.columns) + column) * at.channels) + channel, n);
            winner = hn::IfThenElse(value > best, position, winner);
            best = hn::Max(best, value);
          }
        }
        store(best, y + channel, n);
        store(winner, winners + channel, n);
      });
      y += at.channels;
      winners += at.channels;
    }
  }
}

template <class T>
void spread_example(const graph::Geometry at, const T* g, const std::uint8_t* winners, T* result) {
  for (std::int64_t row = at.pad_before.rows; row < at.pad_before.rows + at.input.rows; ++row) {
    const Range rows = windows_over(row, at.size.rows, at.stride.rows, at.output.rows);
    for (std::int64_t column = at.pad_before.columns; column < at.pad_before.columns + at.input.columns;
         ++column) {
      const Range columns = windows_over(column, at.size.columns, at.stride.columns, at.output.columns);
      for_vectors(at.channels, [&](std::int64_t channel, auto n) HWY_ATTR {
        Vector sum = splat(0);
        for (std::int64_t out_row = rows.begin; out_row < rows.end; ++out_row) {
          for (std::int64_t out_column = columns.begin; out_column < columns.end; ++out_column) {
            const std::int64_t index = (((out_row * at.output.columns) + out_column) * at.channels) + channel;
            const std::int64_t position = ((row - (out_row * at.stride.rows)) * at.size.columns) + column -
                                          (out_column * at.stride.columns);
            const auto won = load(winners + index, n) == splat(static_cast<float>(position));
            sum += hn::IfThenElseZero(won, load(g + index, n));
          }
        }
        store(sum, result + channel, n);
      });
      result += at.channels;
    }
  }
}

void max_pool_simd(const graph::Geometry& at, Reals source, Reals result, std::uint8_t* winners,
                   Range examples) {
  with_types(
      [&](auto* x, auto* y) HWY_ATTR {
        for (std::int64_t i = examples.begin; i < examples.end; ++i) {
          const std::int64_t pooled = i * at.output.area() * at.channels;
          pool_example(at, x + (i * at.input.area() * at.channels), y + pooled, winners + pooled);
        }
      },
      source, result);
}

void spread_to_winners_simd(const graph::Geometry& at, Reals gradient, const std::uint8_t* winners,
                            Reals result, Range examples) {
  with_types(
      [&](auto* g, auto* spread) HWY_ATTR {
        for (std::int64_t i = examples.begin; i < examples.end; ++i) {
          const std::int64_t pooled = i * at.output.area() * at.channels;
          spread_example(at, g + pooled, winners + pooled, spread + (i * at.input.area() * at.channels));
        }
      },
      gradient, result);
}

}  // namespace
}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainfare::backend::cpu::kernels {

HWY_EXPORT(max_pool_simd);
void max_pool(const graph::Geometry& at, Reals x, Reals y, std::uint8_t* winners, Range examples) {
  HWY_DYNAMIC_DISPATCH(max_pool_simd)(at, x, y, winners, examples);
}

HWY_EXPORT(spread_to_winners_simd);
void spread_to_winners(const graph::Geometry& at, Reals g, const std::uint8_t* winners, Reals result,
                       Range examples) {
  HWY_DYNAMIC_DISPATCH(spread_to_winners_simd)(at, g, winners, result, examples);
}

}  // namespace trainfare::backend::cpu::kernels
#endif
