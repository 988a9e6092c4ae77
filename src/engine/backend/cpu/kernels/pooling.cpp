#include "engine/backend/cpu/kernels/pooling.h"

#include <algorithm>
#include <array>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backend/cpu/kernels/pooling.cpp"
#include <hwy/foreach_target.h>

#include "engine/backend/cpu/kernels/simd-inl.h"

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
  const auto windows_before = [&](std::int64_t end) {
    return stride == 2 ? end / 2 : end / stride;
  };  // Division is slow.
  return {windows_before(std::max<std::int64_t>(place - size + stride, 0)),
          std::min(windows_before(place + stride), outputs)};
}

template <class T>
HWY_FLATTEN void pool_example(const graph::Geometry at, const T* x, T* y, std::uint8_t* winners) {
  for (std::int64_t out_row = 0; out_row < at.output.rows; ++out_row) {
    const std::int64_t top = (out_row * at.stride.rows) - at.pad_before.rows;
    const Range rows = inputs_under(top, at.size.rows, at.input.rows);
    for (std::int64_t out_column = 0; out_column < at.output.columns; ++out_column) {
      const std::int64_t left = (out_column * at.stride.columns) - at.pad_before.columns;
      const Range columns = inputs_under(left, at.size.columns, at.input.columns);
      for_groups(at.channels, [&]<int kVectors>(std::int64_t channel, auto n) HWY_ATTR {
        const auto position_of = [&](std::int64_t row) HWY_ATTR {
          return splat(static_cast<float>(((row - top) * at.size.columns) + columns.begin - left));
        };
        std::array<Vector, kVectors> best;
        std::array<Vector, kVectors> winner;
        HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) {
          best[j] = splat(-std::numeric_limits<float>::infinity());
          winner[j] = position_of(rows.begin);
        }
        for (std::int64_t row = rows.begin; row < rows.end; ++row) {
          Vector position = position_of(row);
          const T* pixel = x + (((row * at.input.columns) + columns.begin) * at.channels) + channel;
          for (std::int64_t i = 0; i < columns.size(); ++i, position += splat(1), pixel += at.channels) {
            HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) {
              const Vector value = load(pixel + (j * kLanes), n);
              winner[j] = hn::IfThenElse(value > best[j], position, winner[j]);
              best[j] = hn::Max(best[j], value);
            }
          }
        }
        HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) {
          store(best[j], y + channel + (j * kLanes), n);
          store(winner[j], winners + channel + (j * kLanes), n);
        }
      });
      y += at.channels;
      winners += at.channels;
    }
  }
}

template <class T>
HWY_FLATTEN void spread_example(const graph::Geometry at, const T* g, const std::uint8_t* winners,
                                const T* addend, T* result) {
  std::int64_t pixel = 0;
  for (std::int64_t row = at.pad_before.rows; row < at.pad_before.rows + at.input.rows; ++row) {
    const Range rows = windows_over(row, at.size.rows, at.stride.rows, at.output.rows);
    for (std::int64_t column = at.pad_before.columns; column < at.pad_before.columns + at.input.columns;
         ++column) {
      const Range columns = windows_over(column, at.size.columns, at.stride.columns, at.output.columns);
      for_groups(at.channels, [&]<int kVectors>(std::int64_t channel, auto n) HWY_ATTR {
        std::array<Vector, kVectors> sums;
        sums.fill(splat(0));
        for (std::int64_t out_row = rows.begin; out_row < rows.end; ++out_row) {
          for (std::int64_t out_column = columns.begin; out_column < columns.end; ++out_column) {
            const std::int64_t index = (((out_row * at.output.columns) + out_column) * at.channels) + channel;
            const Vector position =
                splat(static_cast<float>(((row - (out_row * at.stride.rows)) * at.size.columns) + column -
                                         (out_column * at.stride.columns)));
            HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) {
              const auto won = load(winners + index + (j * kLanes), n) == position;
              sums[j] += hn::IfThenElseZero(won, load(g + index + (j * kLanes), n));
            }
          }
        }
        HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) {
          const std::int64_t index = pixel + channel + (j * kLanes);
          store(plus(sums[j], addend, index, n), result + index, n);
        }
      });
      pixel += at.channels;
    }
  }
}

// Along one axis, how many inputs a window averages.
HWY_INLINE float inputs_of_window(std::int64_t window, std::int64_t stride, std::int64_t pad_before,
                                  std::int64_t size, std::int64_t inputs) {
  return static_cast<float>(
      std::max<std::int64_t>(1, inputs_under((window * stride) - pad_before, size, inputs).size()));
}

// Writes the sum over a rectangle of pixels, each times weight_of(row, column), and `addend`.
template <class T, class Weight>
HWY_INLINE void sum_pixels(const T* x, std::int64_t width, std::int64_t channels, Range rows, Range columns,
                           const Weight& weight_of, const T* addend, T* y) {
  struct Term {
    const T* pixel;
    float weight;
  };
  std::array<Term, kMostPoolPositions> terms;
  std::size_t count = 0;
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    for (std::int64_t column = columns.begin; column < columns.end; ++column)
      terms[count++] = {x + (((row * width) + column) * channels), weight_of(row, column)};
  }
  if (count == 0 && addend == y) return;
  for_vectors(channels, [&](std::int64_t channel, auto n) HWY_ATTR {
    Vector sum = plus(splat(0), addend, channel, n);
    for (std::size_t i = 0; i < count; ++i)
      sum = hn::MulAdd(load(terms[i].pixel + channel, n), splat(terms[i].weight), sum);
    store(sum, y + channel, n);
  });
}

HWY_INLINE float weight_of_window(const graph::Geometry& at, std::int64_t row, std::int64_t column) {
  return 1 / (inputs_of_window(row, at.stride.rows, at.pad_before.rows, at.size.rows, at.input.rows) *
              inputs_of_window(column, at.stride.columns, at.pad_before.columns, at.size.columns,
                               at.input.columns));
}

void average_pool_simd(const graph::Geometry at, Reals source, Reals result) {
  with_types(
      [&](auto* x, auto* y) HWY_ATTR {
        for (std::int64_t row = 0; row < at.output.rows; ++row) {
          for (std::int64_t column = 0; column < at.output.columns; ++column, y += at.channels) {
            const float weight = weight_of_window(at, row, column);
            sum_pixels(
                x, at.input.columns, at.channels,
                inputs_under((row * at.stride.rows) - at.pad_before.rows, at.size.rows, at.input.rows),
                inputs_under((column * at.stride.columns) - at.pad_before.columns, at.size.columns,
                             at.input.columns),
                [&](std::int64_t, std::int64_t) { return weight; }, decltype(x){}, y);
          }
        }
      },
      source, result);
}

void spread_evenly_simd(const graph::Geometry at, Reals gradient, Reals addend, Reals result) {
  const auto weight_of = [&](std::int64_t row, std::int64_t column)
                             HWY_ATTR { return weight_of_window(at, row, column); };
  with_types(
      [&](auto* g, auto* other, auto* spread) HWY_ATTR {
        for (std::int64_t row = 0; row < at.input.rows; ++row) {
          for (std::int64_t column = 0; column < at.input.columns; ++column, spread += at.channels) {
            sum_pixels(g, at.output.columns, at.channels,
                       windows_over(row + at.pad_before.rows, at.size.rows, at.stride.rows, at.output.rows),
                       windows_over(column + at.pad_before.columns, at.size.columns, at.stride.columns,
                                    at.output.columns),
                       weight_of, other, spread);
            if (other != nullptr) other += at.channels;
          }
        }
      },
      gradient, addend, result);
}

void max_pool_simd(const graph::Geometry& at, Reals source, Reals result, std::uint8_t* winners) {
  with_types([&](auto* x, auto* y) HWY_ATTR { pool_example(at, x, y, winners); }, source, result);
}

void spread_to_winners_simd(const graph::Geometry& at, Reals gradient, const std::uint8_t* winners,
                            Reals addend, Reals result) {
  with_types([&](auto* g, auto* other, auto* spread)
                 HWY_ATTR { spread_example(at, g, winners, other, spread); },
             gradient, addend, result);
}

}  // namespace
}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainfare::backend::cpu::kernels {

HWY_EXPORT(max_pool_simd);
void max_pool(const graph::Geometry& at, Reals x, Reals y, std::uint8_t* winners) {
  HWY_DYNAMIC_DISPATCH(max_pool_simd)(at, x, y, winners);
}

HWY_EXPORT(average_pool_simd);
void average_pool(const graph::Geometry& at, Reals x, Reals y) {
  HWY_DYNAMIC_DISPATCH(average_pool_simd)(at, x, y);
}

HWY_EXPORT(spread_evenly_simd);
void spread_evenly(const graph::Geometry& at, Reals g, Reals addend, Reals result) {
  HWY_DYNAMIC_DISPATCH(spread_evenly_simd)(at, g, addend, result);
}

HWY_EXPORT(spread_to_winners_simd);
void spread_to_winners(const graph::Geometry& at, Reals g, const std::uint8_t* winners, Reals addend,
                       Reals result) {
  HWY_DYNAMIC_DISPATCH(spread_to_winners_simd)(at, g, winners, addend, result);
}

}  // namespace trainfare::backend::cpu::kernels
#endif
