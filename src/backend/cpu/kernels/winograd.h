#pragma once

// 5x5 convolutions at stride 1 by Winograd's F(4x4, 5x5) (Lavin and Gray, "Fast Algorithms for Convolutional
// Neural Networks", 2016): 64 multiplications for a tile of 4x4 outputs, instead of 400.
//
// An 8x8 patch of input and the filter each become a "spectrum" of 64 points. At each point the convolution
// is then a matrix product over channels, and a last transform gives the tile. Arithmetic is fp32 whatever
// the activations' precision; results differ from a direct convolution's by a few parts in a million.

#include "backend/cpu/kernels/reals.h"
#include "graph/window.h"

namespace trainfare::backend::cpu::kernels::winograd {

inline constexpr int kFilterSize = 5;
inline constexpr int kTileSize = 4;
inline constexpr int kPatchSize = kTileSize + kFilterSize - 1;
inline constexpr int kPoints = kPatchSize * kPatchSize;
// Tiles transformed at a time: few enough to stay in cache, and enough to repay reading the filter's
// spectrum.
inline constexpr std::int64_t kBlockTiles = 24;

// Whether a convolution has a shape that these kernels take, and is large enough to gain from them.
bool pays_off(const graph::Geometry& at, std::int64_t out_channels);

struct Pass {
  static Pass forward(const graph::Geometry& at, std::int64_t out_channels);
  // The input gradient, which is a convolution of g with the filter turned round and transposed.
  static Pass backward(const graph::Geometry& at, std::int64_t out_channels);

  std::int64_t batch = 0;
  graph::Extent input;
  graph::Extent output;
  graph::Extent pad_before;
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  bool reverses_filter = false;

  [[nodiscard]] graph::Extent tile_grid() const {
    return {divide_up(output.rows, kTileSize), divide_up(output.columns, kTileSize)};
  }
  [[nodiscard]] std::int64_t tiles() const { return batch * tile_grid().area(); }
  [[nodiscard]] std::int64_t blocks() const { return divide_up(tiles(), kBlockTiles); }

  // The distance between two points' matrices. The extra cache line keeps the 64 points in different cache
  // sets.
  static constexpr std::int64_t point_stride(std::int64_t rows, std::int64_t columns) {
    return (rows * columns) + 16;
  }
  [[nodiscard]] std::int64_t spectrum_floats() const {
    return kPoints * point_stride(in_channels, out_channels);
  }
  [[nodiscard]] std::int64_t scratch_floats() const {
    return kPoints * (point_stride(kBlockTiles, in_channels) + point_stride(kBlockTiles, out_channels));
  }
};

// Fills the given input channels' rows of the filter's spectrum.
void transform_filter(const Pass& pass, const float* filter, float* spectrum, Range in_channels);

struct Convolution {
  Reals images;
  const float* spectrum = nullptr;
  const float* bias = nullptr;  // May be null.
  bool has_relu = false;
  Reals result;
  float* scratch = nullptr;
};
// At most kBlockTiles tiles.
void convolve(const Pass& pass, const Convolution& convolution, Range tiles);

struct SpectrumGradient {
  Reals images;
  Reals g;
  float* sum = nullptr;  // Of spectrum_floats(); overwritten.
  float* scratch = nullptr;
};
// The gradient with respect to the filter's spectrum, from some of the tiles.
void sum_spectrum_gradient(const Pass& pass, const SpectrumGradient& gradient, Range tiles);
// Adds `count` such sums, which lie back to back, and turns them into the filter's gradient.
void restore_filter_gradient(const Pass& pass, const float* sums, std::int64_t count, float* result,
                             Range in_channels);

}  // namespace trainfare::backend::cpu::kernels::winograd
