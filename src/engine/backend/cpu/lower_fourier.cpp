#include "engine/backend/cpu/lower_fourier.h"

#include <algorithm>

#include "engine/backend/cpu/kernels/elementwise.h"
#include "engine/backend/cpu/kernels/fourier.h"
#include "engine/backend/cpu/pipeline.h"

namespace trainfare::backend::cpu {
namespace {

using graph::DType;
using graph::Value;
using kernels::divide_up;
using kernels::Range;
using kernels::Word;
using kernels::fourier::ComplexGemm;
using kernels::fourier::Patch;
using kernels::fourier::Spectra;
namespace op = graph::op;

constexpr std::int64_t kTilesAtOnce = 128;

// How a convolution's outputs are cut into tiles, each of which comes from one frame of its input.
struct Tiling {
  graph::Geometry at;
  std::int64_t out_channels;
  std::int64_t frame_size;
  graph::Extent tile;

  Tiling(const graph::Geometry& geometry, std::int64_t channels, std::int64_t size)
      : at(geometry), out_channels(channels), frame_size(size) {
    // Where a whole side fits, the window wraps round into the padding, which both ends then share.
    const auto side = [&](std::int64_t graph::Extent::* axis) {
      const bool fits = at.input.*axis + std::max(at.pad_before.*axis, at.pad_after.*axis) <= size;
      return fits ? at.output.*axis : size - at.size.*axis + 1;
    };
    tile = {side(&graph::Extent::rows), side(&graph::Extent::columns)};
  }

  static Tiling cheapest(const graph::Geometry& at, std::int64_t out_channels) {
    const auto [small, large] = kernels::fourier::kFrameSizes;
    return std::ranges::min({Tiling(at, out_channels, small), Tiling(at, out_channels, large)}, {},
                            &Tiling::cost);
  }

  [[nodiscard]] std::int64_t across() const { return divide_up(at.output.columns, tile.columns); }
  [[nodiscard]] std::int64_t tiles() const { return divide_up(at.output.rows, tile.rows) * across(); }
  [[nodiscard]] std::int64_t frequencies() const { return kernels::fourier::frequencies_of(frame_size); }
  // In the time of one multiply-add for each pair of channels.
  [[nodiscard]] std::int64_t cost() const {
    constexpr std::int64_t kTransform = 2000;
    return (at.batch * tiles() *
            ((3 * frequencies()) + (kTransform / at.channels) + (kTransform / out_channels))) +
           (2 * kTransform);
  }

  [[nodiscard]] Patch input_patch(kernels::Reals image, std::int64_t index) const {
    return patch(image, at.input, at.channels,
                 {(index / across() * tile.rows) - at.pad_before.rows,
                  (index % across() * tile.columns) - at.pad_before.columns},
                 {frame_size, frame_size});
  }
  [[nodiscard]] Patch output_patch(kernels::Reals image, std::int64_t index) const {
    return patch(image, at.output, out_channels,
                 {index / across() * tile.rows, index % across() * tile.columns}, tile);
  }
  // One row of each tap's matrix, which is rows x columns.
  [[nodiscard]] Patch filter_patch(float* filter, std::int64_t row, std::int64_t rows,
                                   std::int64_t columns) const {
    return {frame_size,
            {0, at.size.rows},
            {0, at.size.columns},
            columns,
            kernels::reals_at(filter + (row * columns)),
            at.size.columns * rows * columns,
            rows * columns};
  }

 private:
  [[nodiscard]] Patch patch(kernels::Reals image, graph::Extent extent, std::int64_t channels,
                            graph::Extent origin, graph::Extent most) const {
    const Range rows{std::max<std::int64_t>(0, -origin.rows), std::min(most.rows, extent.rows - origin.rows)};
    const Range columns{std::max<std::int64_t>(0, -origin.columns),
                        std::min(most.columns, extent.columns - origin.columns)};
    const std::int64_t corner =
        ((origin.rows + rows.begin) * extent.columns) + origin.columns + columns.begin;
    return {frame_size, rows, columns, channels, image + (corner * channels), extent.columns * channels,
            channels};
  }
};

struct StoredSpectra {
  Spectra layout;
  Tensor memory;

  // The extra cache line keeps the frequencies in different cache sets.
  StoredSpectra(Lowering& lowering, const Tiling& tiling, DType dtype, std::int64_t rows,
                std::int64_t channels)
      : layout{dtype, nullptr, kernels::words_for(2 * channels, dtype),
               (rows * kernels::words_for(2 * channels, dtype)) + 16},
        memory(lowering.scratch(tiling.frequencies() * layout.frequency_words * 4)) {}

  [[nodiscard]] Spectra at(std::int64_t frequency, std::int64_t row) const {
    return Spectra{layout.dtype, memory.data<Word>(), layout.row_words, layout.frequency_words}.at(frequency,
                                                                                                   row);
  }
  // What the next block of tiles, or else the next frequency, will read.
  void fetch_after(std::int64_t frequency, Range rows, std::int64_t all_rows,
                   kernels::Lookahead& lookahead) const {
    lookahead.add((rows.end < all_rows ? at(frequency, rows.end) : at(frequency + 1, 0)).first,
                  rows.size() * layout.row_words * 4);
  }
};

// What both directions share. Within a pipeline, memory asked for at one stage lasts through them all.
class FourierPass {
 public:
  FourierPass(Lowering& lowering, const Tiling& tiling, DType dtype)
      : tiling_(tiling),
        dtype_(dtype),
        pool_(lowering.pool()),
        scratch_(lowering.parts(
            pool_->threads(),
            ComplexGemm::scratch_words(std::max({kTilesAtOnce, tiling.at.channels, tiling.out_channels})) *
                4)) {}

  [[nodiscard]] StoredSpectra for_tiles(Lowering& lowering, std::int64_t channels) const {
    return {lowering, tiling_, dtype_, chunk_examples(tiling_.at.batch) * tiling_.tiles(), channels};
  }

  // Calls body(tile, its row of the spectra) for each tile of an example.
  template <class Body>
  void for_tiles_of(const Example& example, const StoredSpectra& spectra, const Body& body) const {
    for (std::int64_t tile = 0; tile < tiling_.tiles(); ++tile)
      body(tile, spectra.at(0, (example.place_in_chunk * tiling_.tiles()) + tile));
  }

  // Calls body(patch, its row of the spectra) for each row of a filter's matrices.
  template <class Body>
  void for_filter_rows(float* filter, std::int64_t rows, std::int64_t columns, const StoredSpectra& spectra,
                       const Body& body) const {
    pool_->for_ranges(rows, 4, [&](std::int64_t begin, std::int64_t end, int) {
      for (std::int64_t row = begin; row < end; ++row)
        body(tiling_.filter_patch(filter, row, rows, columns), spectra.at(0, row));
    });
  }

  // Calls body(frequency, some tiles, the count of all, thread). No sum is shared between threads.
  template <class Body>
  void for_blocks(Range chunk, const Body& body) const {
    const std::int64_t tiles = chunk.size() * tiling_.tiles();
    const std::int64_t blocks = divide_up(tiles, kTilesAtOnce);
    pool_->for_ranges(tiling_.frequencies(), 1, [&](std::int64_t begin, std::int64_t end, int thread) {
      for (std::int64_t i = begin * blocks; i < end * blocks; ++i)
        body(i / blocks, kernels::share(tiles, i % blocks, blocks), tiles, thread);
    });
  }

  void multiply(const ComplexGemm& gemm, kernels::Lookahead& lookahead, int thread) const {
    kernels::fourier::multiply(gemm, lookahead, scratch_.of<Word>(thread));
  }

 private:
  Tiling tiling_;
  DType dtype_;
  ThreadPool* pool_;
  Parts scratch_;
};

std::optional<Value> input_gradient_beside(Lowering& lowering, Value filter_gradient) {
  const graph::Graph& graph = lowering.graph();
  const graph::Node& node = graph[filter_gradient];
  for (const Value other : lowering.consumers(node.operands[1])) {
    const auto* gradient = graph[other].as<op::ConvolutionInputGradient>();
    if (gradient != nullptr && other > filter_gradient && graph[other].operands[1] < filter_gradient &&
        gradient->window == node.as<op::ConvolutionFilterGradient>()->window &&
        graph.type(other) == graph.type(node.operands[0]))
      return other;
  }
  return std::nullopt;
}

// The filter's spectra with its channels' roles exchanged, and how a step makes them.
std::pair<StoredSpectra, Run> turned_filter(Lowering& lowering, const FourierPass& pass, const Tiling& tiling,
                                            DType dtype, Tensor filter) {
  const std::int64_t in = tiling.at.channels;
  const std::int64_t out = tiling.out_channels;
  const StoredSpectra spectra(lowering, tiling, dtype, out, in);
  return {spectra, [=, pool = lowering.pool(), turned = lowering.scratch(filter.buffer->bytes)](Step&) {
            pool->for_each(tiling.at.size.area(), [&](std::int64_t tap, int) {
              kernels::pack_transposed(filter.data<float>() + (tap * in * out), out, in, out,
                                       {turned.data<float>() + (tap * in * out), in});
            });
            pass.for_filter_rows(turned.data<float>(), out, in, spectra, kernels::fourier::transform);
          }};
}

}  // namespace

bool suits_fourier(const graph::Geometry& at, std::int64_t out_channels) {
  constexpr std::int64_t kMostChannelPairs = 16384;  // Beyond it, the filter's spectra leave the caches.
  return at.stride.area() == 1 && std::max(at.size.rows, at.size.columns) <= 7 && at.channels % 16 == 0 &&
         out_channels % 16 == 0 && at.channels * out_channels <= kMostChannelPairs &&
         5 * Tiling::cheapest(at, out_channels).cost() <= 2 * at.batch * at.output.area() * at.size.area();
}

void lower_fourier_convolution(Lowering& lowering, Value value, const graph::Geometry& at) {
  const DType dtype = lowering.graph().type(value).dtype;
  const std::int64_t in = at.channels;
  const std::int64_t out = lowering.graph().type(value).shape.back();
  const Tiling tiling = Tiling::cheapest(at, out);
  const FourierPass pass(lowering, tiling, dtype);
  const StoredSpectra filter(lowering, tiling, dtype, in, out);
  const StoredSpectra tiles =
      pass.for_tiles(lowering, std::max(in, out));  // The inputs' and then the outputs'.
  lowering.emit(
      {.batch = at.batch,
       .before =
           [=, weights = lowering.operand(value, 1)](Step&) {
             pass.for_filter_rows(weights.data<float>(), in, out, filter, kernels::fourier::transform);
           },
       .each_example =
           [=, images = lowering.by_example(lowering.operand(value, 0), at.batch)](const Example& example) {
             pass.for_tiles_of(example, tiles, [&](std::int64_t tile, const Spectra& row) {
               transform(tiling.input_patch(images.of(example), tile), row);
             });
           }});
  lowering.emit(
      {.batch = at.batch, .each_chunk = [=](Range chunk) {
         pass.for_blocks(chunk, [&](std::int64_t frequency, Range rows, std::int64_t all_rows, int thread) {
           const Spectra block = tiles.at(frequency, rows.begin);
           const ComplexGemm gemm{rows.size(), in, out, block, false, filter.at(frequency, 0), true, block};
           kernels::Lookahead lookahead{gemm.multiply_adds()};
           tiles.fetch_after(frequency, rows, all_rows, lookahead);
           filter.fetch_after(frequency, {0, in}, in, lookahead);
           pass.multiply(gemm, lookahead, thread);
         });
       }});
  const Epilogue epilogue = lowering.absorb_epilogue(value);
  lowering.emit(
      {.batch = at.batch,
       .each_example = [=, result = lowering.by_example(epilogue.result, at.batch)](const Example& example) {
         pass.for_tiles_of(example, tiles, [&](std::int64_t tile, const Spectra& row) {
           restore(row, tiling.output_patch(result.of(example), tile),
                   {epilogue.bias.data<float>(), epilogue.has_relu});
         });
       }});
}

void lower_fourier_gradients(Lowering& lowering, Value filter_gradient, const graph::Geometry& at) {
  const DType dtype = lowering.graph().type(lowering.graph()[filter_gradient].operands[0]).dtype;
  const std::int64_t in = at.channels;
  const std::int64_t out = lowering.graph().type(filter_gradient).shape.back();
  const Tiling tiling = Tiling::cheapest(at, out);
  const FourierPass pass(lowering, tiling, dtype);
  const std::optional<Value> input_gradient = input_gradient_beside(lowering, filter_gradient);
  std::optional<StoredSpectra> filter;
  Run make_filter;
  if (input_gradient) {
    lowering.absorb(*input_gradient);
    std::tie(filter, make_filter) =
        turned_filter(lowering, pass, tiling, dtype, lowering.operand(*input_gradient, 1));
  }

  const StoredSpectra inputs = pass.for_tiles(lowering, in);  // And then their gradients.
  const StoredSpectra gradients = pass.for_tiles(lowering, out);
  const StoredSpectra sums(lowering, tiling, DType::f32, in, out);
  lowering.emit(
      {.batch = at.batch,
       .before = make_filter,
       .each_example =
           [=, images = lowering.by_example(lowering.operand(filter_gradient, 0), at.batch),
            g = lowering.by_example(lowering.operand(filter_gradient, 1), at.batch)](const Example& example) {
             pass.for_tiles_of(example, gradients, [&](std::int64_t tile, const Spectra& row) {
               transform(tiling.output_patch(g.of(example), tile), row);
             });
             pass.for_tiles_of(example, inputs, [&](std::int64_t tile, const Spectra& row) {
               transform(tiling.input_patch(images.of(example), tile), row);
             });
           }});

  const auto multiply = [=,
                         spare = lowering.parts(lowering.pool()->threads(), 2 * in * out * 4)](Range chunk) {
    pass.for_blocks(chunk, [&](std::int64_t frequency, Range rows, std::int64_t all_rows, int thread) {
      const Spectra x = inputs.at(frequency, rows.begin);
      const Spectra g = gradients.at(frequency, rows.begin);
      const Spectra sum = sums.at(frequency, 0);
      const bool is_first = chunk.begin == 0 && rows.begin == 0;
      const ComplexGemm gemm{
          in,   rows.size(),
          out,  x,
          true, g,
          true, is_first ? sum : Spectra{DType::f32, spare.of<Word>(thread), sum.row_words}};
      kernels::Lookahead lookahead{gemm.multiply_adds() * (filter ? 2 : 1)};
      for (const StoredSpectra& tiles : {inputs, gradients})
        tiles.fetch_after(frequency, rows, all_rows, lookahead);
      sums.fetch_after(frequency, {0, in}, in, lookahead);
      if (filter) filter->fetch_after(frequency, {0, out}, out, lookahead);
      pass.multiply(gemm, lookahead, thread);
      if (!is_first)
        kernels::add(kernels::reals_at(sum.first), kernels::reals_at(gemm.result.first),
                     kernels::reals_at(sum.first), 2 * in * out);
      if (filter)
        pass.multiply({rows.size(), out, in, g, false, filter->at(frequency, 0), false, x}, lookahead,
                      thread);
    });
  };
  lowering.emit({.batch = at.batch,
                 .each_chunk = multiply,
                 .after = [=, result = lowering.tensor(filter_gradient)](Step&) {
                   pass.for_filter_rows(
                       result.data<float>(), in, out, sums,
                       [](const Patch& patch, const Spectra& row) { restore(row, patch, {}); });
                 }});
  if (!input_gradient) return;

  lowering.emit({.batch = at.batch,
                 .each_example = [=, result = lowering.by_example(lowering.tensor(*input_gradient),
                                                                  at.batch)](const Example& example) {
                   const bool frames_overlap = tiling.tiles() > 1;
                   if (frames_overlap) std::fill_n(result.of(example).data, result.bytes_each, std::byte{0});
                   pass.for_tiles_of(example, inputs, [&](std::int64_t tile, const Spectra& row) {
                     restore(row, tiling.input_patch(result.of(example), tile),
                             {.adds_to_patch = frames_overlap});
                   });
                 }});
}

}  // namespace trainfare::backend::cpu
