#include "backend/cpu/kernels/winograd.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {
namespace {

using winograd::kBlockTiles;
using winograd::kFilterSize;
using winograd::kPatchSize;
using winograd::kPoints;
using winograd::kTileSize;
using winograd::Pass;

// The method multiplies polynomials by their values at 0, +1, -1, +2, -2, +1/2, -1/2 and infinity, in that
// order. Every transform below works on one line, with a vector of channels for each element.
template <int kSize>
using Line = std::array<Vector, kSize>;
constexpr std::array<float, 3> kPairs{1, 2, 0.5F};
// One over the product of a point's distances to the others.
constexpr std::array<float, kPatchSize> kLagrangeWeights{1,         -2.0F / 9,  -2.0F / 9,  1.0F / 90,
                                                         1.0F / 90, 32.0F / 45, 32.0F / 45, 1};

constexpr float power(float base, int exponent) {
  return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

// The polynomial with these coefficients, at each point.
template <int kSize>
HWY_INLINE Line<kPatchSize> evaluate(const Line<kSize>& coefficients) {
  Line<kPatchSize> values;
  values[0] = coefficients[0];
  values[7] = coefficients[kSize - 1];
  HWY_UNROLL(3) for (int pair = 0; pair < 3; ++pair) {
    Line<2> parts{coefficients[0], coefficients[1] * splat(kPairs[pair])};  // Even and odd powers.
    HWY_UNROLL(4) for (int k = 2; k < kSize; ++k) {
      parts[k % 2] = hn::MulAdd(coefficients[k], splat(power(kPairs[pair], k)), parts[k % 2]);
    }
    values[(2 * pair) + 1] = parts[0] + parts[1];
    values[(2 * pair) + 2] = parts[0] - parts[1];
  }
  return values;
}

// The transpose of `evaluate`.
template <int kSize>
HWY_INLINE Line<kSize> collect(const Line<kPatchSize>& v) {
  const std::array<Line<3>, 2> parts{
      {{v[1] + v[2], v[3] + v[4], v[5] + v[6]}, {v[1] - v[2], v[3] - v[4], v[5] - v[6]}}};
  Line<kSize> result;
  HWY_UNROLL(5) for (int k = 0; k < kSize; ++k) {
    const Line<3>& part = parts[k % 2];
    result[k] = hn::MulAdd(part[2], splat(power(kPairs[2], k)),
                           hn::MulAdd(part[1], splat(power(kPairs[1], k)), part[0]));
  }
  result[0] += v[0];
  result[kSize - 1] += v[7];
  return result;
}

// The input's transform: row i has the coefficients of the polynomial that is zero at every point but i.
HWY_INLINE Line<kPatchSize> interpolate(const Line<kPatchSize>& d) {
  const auto plus = [](Vector sum, float factor, Vector term)
                        HWY_ATTR { return hn::MulAdd(splat(factor), term, sum); };
  const Vector even_one = plus(d[2] + d[6], -4.25F, d[4]);
  const Vector odd_one = plus(d[1] + d[5], -4.25F, d[3]);
  const Vector even_two = plus(plus(d[6], 0.25F, d[2]), -1.25F, d[4]);
  const Vector odd_two = plus(plus(d[5], 0.25F, d[1]), -1.25F, d[3]);
  const Vector even_half = plus(plus(d[6], 4, d[2]), -5, d[4]);
  const Vector odd_half = plus(plus(d[5], 4, d[1]), -5, d[3]);
  return {plus(d[0] - d[6], 5.25F, d[4] - d[2]),
          even_one + odd_one,
          even_one - odd_one,
          plus(even_two, 2, odd_two),
          plus(even_two, -2, odd_two),
          plus(even_half, 0.5F, odd_half),
          plus(even_half, -0.5F, odd_half),
          plus(d[7] - d[1], 5.25F, d[3] - d[5])};
}

// Applies a transform along the rows and then the columns of get(row, column), and gives put(row, column,
// result).
template <int kIn, int kOut, Line<kOut> (*kTransform)(const Line<kIn>&), class Get, class Put>
HWY_INLINE void transform_square(const Get& get, const Put& put) {
  std::array<Line<kIn>, kOut> columns;
  for (int row = 0; row < kIn; ++row) {
    Line<kIn> line;
    HWY_UNROLL(8) for (int column = 0; column < kIn; ++column) line[column] = get(row, column);
    const Line<kOut> transformed = kTransform(line);
    HWY_UNROLL(8) for (int column = 0; column < kOut; ++column) columns[column][row] = transformed[column];
  }
  for (int column = 0; column < kOut; ++column) {
    const Line<kOut> transformed = kTransform(columns[column]);
    HWY_UNROLL(8) for (int row = 0; row < kOut; ++row) put(row, column, transformed[row]);
  }
}

// Matrices at the 64 points, one row for each tile or input channel.
template <class Float>
struct Spectra {
  Float* data;
  std::int64_t columns;
  std::int64_t point_stride;

  static Spectra packed(Float* start, std::int64_t rows, std::int64_t width) {
    return {start, width, Pass::point_stride(rows, width)};
  }
  [[nodiscard]] Float* matrix(int point) const { return data + (point * point_stride); }
  [[nodiscard]] Float* at(int row, int column, std::int64_t offset) const {
    return matrix((row * kPatchSize) + column) + offset;
  }
};

// A square of pixels in one image, which may overhang its edges.
struct Square {
  graph::Extent image;
  std::int64_t channels;
  std::int64_t example;
  std::int64_t top;
  std::int64_t left;

  [[nodiscard]] bool has(int row, int column) const {
    return static_cast<std::uint64_t>(top + row) < static_cast<std::uint64_t>(image.rows) &&
           static_cast<std::uint64_t>(left + column) < static_cast<std::uint64_t>(image.columns);
  }
  [[nodiscard]] std::int64_t offset(int row, int column) const {
    return ((((example * image.rows) + top + row) * image.columns) + left + column) * channels;
  }
};

Square output_tile(const Pass& pass, std::int64_t tile) {
  const graph::Extent grid = pass.tile_grid();
  return {pass.output, pass.out_channels, tile / grid.area(), tile / grid.columns % grid.rows * kTileSize,
          tile % grid.columns * kTileSize};
}

Square input_patch(const Pass& pass, std::int64_t tile) {
  const Square output = output_tile(pass, tile);
  return {pass.input, pass.in_channels, output.example, output.top - pass.pad_before.rows,
          output.left - pass.pad_before.columns};
}

// Transforms one square of `pixels`, with zeros past the image's edge, into a row of `spectra`.
template <int kSize, Line<kPatchSize> (*kTransform)(const Line<kSize>&)>
void transform_pixels(Reals source, const Square square, const Spectra<float> spectra,
                      std::int64_t spectra_row) {
  with_types(
      [&](auto* pixels) HWY_ATTR {
        for (std::int64_t channel = 0; channel < square.channels; channel += kLanes) {
          const std::int64_t offset = (spectra_row * spectra.columns) + channel;
          transform_square<kSize, kPatchSize, kTransform>(
              [&](int row, int column) HWY_ATTR {
                return square.has(row, column) ? load(pixels + square.offset(row, column) + channel)
                                               : splat(0);
              },
              [&](int row, int column, Vector value)
                  HWY_ATTR { store(value, spectra.at(row, column, offset)); });
        }
      },
      source);
}

void restore_tile(const Spectra<float> spectra, std::int64_t spectra_row,
                  const winograd::Convolution convolution, const Square tile) {
  with_types(
      [&](auto* result) HWY_ATTR {
        for (std::int64_t channel = 0; channel < tile.channels; channel += kLanes) {
          const std::int64_t offset = (spectra_row * spectra.columns) + channel;
          const Vector bias = convolution.bias != nullptr ? load(convolution.bias + channel) : splat(0);
          transform_square<kPatchSize, kTileSize, collect<kTileSize>>(
              [&](int row, int column) HWY_ATTR { return load(spectra.at(row, column, offset)); },
              [&](int row, int column, Vector value) HWY_ATTR {
                if (!tile.has(row, column)) return;
                value += bias;
                store(convolution.has_relu ? hn::ZeroIfNegative(value) : value,
                      result + tile.offset(row, column) + channel);
              });
        }
      },
      convolution.result);
}

HWY_INLINE Vector weighted(Vector value, int row, int column) {
  return value * splat(kLagrangeWeights[row] * kLagrangeWeights[column]);
}

void transform_filter_simd(const Pass pass, const float* filter, float* spectrum, Range in_channels) {
  const auto spectra = Spectra<float>::packed(spectrum, pass.in_channels, pass.out_channels);
  const std::int64_t tap_stride = pass.in_channels * pass.out_channels;
  const hn::RebindToSigned<FloatTag> integers;
  const auto down_a_column =
      hn::Iota(integers, 0) * hn::Set(integers, static_cast<std::int32_t>(pass.in_channels));
  for (std::int64_t out = 0; out < pass.out_channels; out += kLanes) {
    for (std::int64_t in = in_channels.begin; in < in_channels.end; ++in) {
      const std::int64_t offset = (in * pass.out_channels) + out;
      transform_square<kFilterSize, kPatchSize, evaluate<kFilterSize>>(
          [&](int row, int column) HWY_ATTR {
            const int tap = (row * kFilterSize) + column;
            if (!pass.reverses_filter) return load(filter + (tap * tap_stride) + offset);
            const float* opposite = filter + (((kFilterSize * kFilterSize) - 1 - tap) * tap_stride);
            return hn::GatherIndex(kFloats, opposite + (out * pass.in_channels) + in, down_a_column);
          },
          [&](int row, int column, Vector value)
              HWY_ATTR { store(weighted(value, row, column), spectra.at(row, column, offset)); });
    }
  }
}

void convolve_simd(const Pass& pass, const winograd::Convolution& convolution, Range tiles) {
  const auto filter = Spectra<const float>::packed(convolution.spectrum, pass.in_channels, pass.out_channels);
  // Each point's product overwrites the inputs of the point before, which are spent and still in cache.
  const std::int64_t stride = Pass::point_stride(kBlockTiles, std::max(pass.in_channels, pass.out_channels));
  const Spectra<float> inputs{convolution.scratch + stride, pass.in_channels, stride};
  const Spectra<float> outputs{convolution.scratch, pass.out_channels, stride};
  for (std::int64_t row = 0; row < tiles.size(); ++row) {
    transform_pixels<kPatchSize, interpolate>(convolution.images, input_patch(pass, tiles.begin + row),
                                              inputs, row);
  }
  for (int point = 0; point < kPoints; ++point) {
    multiply({.a = inputs.matrix(point),
              .a_row_stride = pass.in_channels,
              .a_depth_stride = 1,
              .b = filter.matrix(point),
              .c = outputs.matrix(point),
              .rows = tiles.size(),
              .depth = pass.in_channels,
              .columns = pass.out_channels,
              .upcoming = filter.matrix(point + 1)});
  }
  for (std::int64_t row = 0; row < tiles.size(); ++row) {
    restore_tile(outputs, row, convolution, output_tile(pass, tiles.begin + row));
  }
}

void sum_spectrum_gradient_simd(const Pass& pass, const winograd::SpectrumGradient& gradient, Range tiles) {
  const auto sum = Spectra<float>::packed(gradient.sum, pass.in_channels, pass.out_channels);
  const auto inputs = Spectra<float>::packed(gradient.scratch, kBlockTiles, pass.in_channels);
  const auto outputs = Spectra<float>::packed(inputs.matrix(kPoints), kBlockTiles, pass.out_channels);
  for (std::int64_t first = tiles.begin; first < tiles.end; first += kBlockTiles) {
    const std::int64_t count = std::min(kBlockTiles, tiles.end - first);
    for (std::int64_t row = 0; row < count; ++row) {
      transform_pixels<kPatchSize, interpolate>(gradient.images, input_patch(pass, first + row), inputs, row);
      transform_pixels<kTileSize, evaluate<kTileSize>>(gradient.g, output_tile(pass, first + row), outputs,
                                                       row);
    }
    for (int point = 0; point < kPoints; ++point) {
      multiply({.a = inputs.matrix(point),
                .a_row_stride = 1,
                .a_depth_stride = pass.in_channels,
                .b = outputs.matrix(point),
                .c = sum.matrix(point),
                .rows = pass.in_channels,
                .depth = count,
                .columns = pass.out_channels,
                .adds_to_c = first != tiles.begin,
                .upcoming = sum.matrix(point + 1)});
    }
  }
}

void restore_filter_gradient_simd(const Pass pass, const float* sums, std::int64_t count, float* result,
                                  Range in_channels) {
  const auto first = Spectra<const float>::packed(sums, pass.in_channels, pass.out_channels);
  const std::int64_t tap_stride = pass.in_channels * pass.out_channels;
  for (std::int64_t offset = in_channels.begin * pass.out_channels;
       offset < in_channels.end * pass.out_channels; offset += kLanes) {
    transform_square<kPatchSize, kFilterSize, collect<kFilterSize>>(
        [&](int row, int column) HWY_ATTR {
          Vector total = splat(0);
          for (std::int64_t i = 0; i < count; ++i)
            total += load(first.at(row, column, offset) + (i * pass.spectrum_floats()));
          return weighted(total, row, column);
        },
        [&](int row, int column, Vector value)
            HWY_ATTR { store(value, result + (((row * kFilterSize) + column) * tap_stride) + offset); });
  }
}

}  // namespace
}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainfare::backend::cpu::kernels {

HWY_EXPORT(transform_filter_simd);
HWY_EXPORT(convolve_simd);
HWY_EXPORT(sum_spectrum_gradient_simd);
HWY_EXPORT(restore_filter_gradient_simd);

namespace winograd {

bool pays_off(const graph::Geometry& at, std::int64_t out_channels) {
  constexpr std::int64_t kMostChannels = 256;  // Beyond it, spectra leave the caches.
  const auto suits = [](std::int64_t channels) { return channels % 16 == 0 && channels <= kMostChannels; };
  const Pass pass = Pass::forward(at, out_channels);
  const bool halves_the_work = 2 * pass.tile_grid().area() * kPoints <= at.output.area() * at.size.area();
  return at.size == graph::Extent{kFilterSize, kFilterSize} && at.stride == graph::Extent{1, 1} &&
         suits(at.channels) && suits(out_channels) && halves_the_work && pass.tiles() >= kBlockTiles;
}

Pass Pass::forward(const graph::Geometry& at, std::int64_t out_channels) {
  return {.batch = at.batch,
          .input = at.input,
          .output = at.output,
          .pad_before = at.pad_before,
          .in_channels = at.channels,
          .out_channels = out_channels};
}

Pass Pass::backward(const graph::Geometry& at, std::int64_t out_channels) {
  return {.batch = at.batch,
          .input = at.output,
          .output = at.input,
          .pad_before = {kFilterSize - 1 - at.pad_before.rows, kFilterSize - 1 - at.pad_before.columns},
          .in_channels = out_channels,
          .out_channels = at.channels,
          .reverses_filter = true};
}

void transform_filter(const Pass& pass, const float* filter, float* spectrum, Range in_channels) {
  HWY_DYNAMIC_DISPATCH(transform_filter_simd)(pass, filter, spectrum, in_channels);
}

void convolve(const Pass& pass, const Convolution& convolution, Range tiles) {
  HWY_DYNAMIC_DISPATCH(convolve_simd)(pass, convolution, tiles);
}

void sum_spectrum_gradient(const Pass& pass, const SpectrumGradient& gradient, Range tiles) {
  HWY_DYNAMIC_DISPATCH(sum_spectrum_gradient_simd)(pass, gradient, tiles);
}

void restore_filter_gradient(const Pass& pass, const float* sums, std::int64_t count, float* result,
                             Range in_channels) {
  HWY_DYNAMIC_DISPATCH(restore_filter_gradient_simd)(pass, sums, count, result, in_channels);
}

}  // namespace winograd

}  // namespace trainfare::backend::cpu::kernels
#endif
