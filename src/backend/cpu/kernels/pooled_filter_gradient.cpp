#include "backend/cpu/kernels/pooled_filter_gradient.h"

#include <algorithm>
#include <array>

#include "backend/cpu/kernels/pooling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/pooled_filter_gradient.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void copy_as_floats(const T* from, float* to, std::int64_t count) {
  for_vectors(count, [&](auto i, auto n) HWY_ATTR { store(load(from + i, n), to + i, n); });
}

// Padding is left as it is: zero from the start.
template <class T>
void fill_strips(const PooledFilterGradient shape, const T* image, float* padded_row, float* strips) {
  const graph::Geometry& at = shape.convolution;
  const std::int64_t image_row = at.input.columns * at.channels;
  for (std::int64_t row = 0; row < at.input.rows; ++row) {
    copy_as_floats(image + (row * image_row), padded_row + (at.pad_before.columns * at.channels), image_row);
    float* to = strips + ((at.pad_before.rows + row) * shape.row_floats());
    for (std::int64_t column = 0; column < at.output.columns; ++column) {
      copy_as_floats(padded_row + (column * at.stride.columns * at.channels),
                     to + (column * shape.strip_floats()), shape.row_taps());
    }
  }
}

// One example, with where its patches lie in the strips.
struct Example {
  const float* strips;
  const float* g;
  const std::uint8_t* winners;
  graph::Extent windows;
  std::int64_t channels;
  graph::Extent window_step;
  std::array<std::int64_t, kMostPoolPositions> winner_offsets;  // From the first window.
};

// Adds `kVectors` vectors of one output channel's patches, from float `first` on.
template <int kVectors>
void add_patches(const Example& example, std::int64_t channel, std::int64_t first, float* sum) {
  std::array<Vector, kVectors> sums;
  HWY_UNROLL(5) for (int i = 0; i < kVectors; ++i) sums[i] = load(sum + first + (i * kLanes));
  std::int64_t index = channel;
  for (std::int64_t row = 0; row < example.windows.rows; ++row) {
    std::int64_t window = first + (row * example.window_step.rows);
    for (std::int64_t column = 0; column < example.windows.columns; ++column) {
      const float* patch = example.strips + (window + example.winner_offsets[example.winners[index]]);
      const Vector g = splat(example.g[index]);
      HWY_UNROLL(5)
      for (int i = 0; i < kVectors; ++i) sums[i] = hn::MulAdd(g, load(patch + (i * kLanes)), sums[i]);
      window += example.window_step.columns;
      index += example.channels;
    }
  }
  HWY_UNROLL(5) for (int i = 0; i < kVectors; ++i) store(sums[i], sum + first + (i * kLanes));
}

void sum_winners_patches_simd(const PooledFilterGradient shape, const WinnersPatches& patches,
                              Range examples) {
  const graph::Geometry& pool = shape.pool;
  float* strips = patches.scratch;
  float* g = strips + shape.strips_floats();
  float* padded_row = g + shape.pooled_floats();
  std::fill_n(patches.scratch, shape.scratch_floats(), 0.0F);
  std::fill_n(patches.sum, shape.sum_floats(), 0.0F);

  const graph::Extent output_step{shape.convolution.stride.rows * shape.row_floats(), shape.strip_floats()};
  Example example{
      .strips = strips,
      .g = g,
      .windows = pool.output,
      .channels = pool.channels,
      .window_step = {pool.stride.rows * output_step.rows, pool.stride.columns * output_step.columns}};
  for (std::int64_t position = 0; position < pool.size.area(); ++position) {
    example.winner_offsets[position] =
        (((position / pool.size.columns) - pool.pad_before.rows) * output_step.rows) +
        (((position % pool.size.columns) - pool.pad_before.columns) * output_step.columns);
  }

  constexpr std::array kByWidth{add_patches<1>, add_patches<2>, add_patches<3>, add_patches<4>,
                                add_patches<5>};
  constexpr std::int64_t kWidest = std::ssize(kByWidth) * kLanes;
  const std::int64_t patch_floats = shape.patch_floats();
  for (std::int64_t i = examples.begin; i < examples.end; ++i) {
    with_types(
        [&](auto* images, auto* gradients) HWY_ATTR {
          fill_strips(shape, images + (i * shape.convolution.input.area() * shape.convolution.channels),
                      padded_row, strips);
          copy_as_floats(gradients + (i * shape.pooled_floats()), g, shape.pooled_floats());
        },
        patches.images, patches.g);
    example.winners = patches.winners + (i * shape.pooled_floats());
    for (std::int64_t channel = 0; channel < pool.channels; ++channel) {
      for (std::int64_t first = 0; first < patch_floats; first += kWidest) {
        kByWidth[(std::min(kWidest, patch_floats - first) / kLanes) - 1](
            example, channel, first, patches.sum + (channel * patch_floats));
      }
    }
  }
}

}  // namespace
}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainfare::backend::cpu::kernels {

HWY_EXPORT(sum_winners_patches_simd);
void sum_winners_patches(const PooledFilterGradient& shape, const WinnersPatches& patches, Range examples) {
  HWY_DYNAMIC_DISPATCH(sum_winners_patches_simd)(shape, patches, examples);
}

void collect_filter_gradient(const PooledFilterGradient& shape, const float* sums, std::int64_t count,
                             float* result) {
  const std::int64_t channels = shape.pool.channels;
  const std::int64_t taps = shape.convolution.size.rows * shape.row_taps();
  std::fill_n(result, taps * channels, 0.0F);
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    const float* first = sums + (tap / shape.row_taps() * shape.row_floats()) + (tap % shape.row_taps());
    for (std::int64_t part = 0; part < count; ++part) {
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        result[(tap * channels) + channel] += first[((part * channels) + channel) * shape.patch_floats()];
      }
    }
  }
}

}  // namespace trainfare::backend::cpu::kernels
#endif
