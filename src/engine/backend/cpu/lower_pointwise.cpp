#include "engine/backend/cpu/lower_pointwise.h"

#include "engine/backend/cpu/kernels/blocked_gemm.h"
#include "engine/backend/cpu/kernels/elementwise.h"
#include "engine/backend/cpu/kernels/sparse_gemm.h"
#include "engine/backend/cpu/lower_sparse.h"
#include "engine/backend/cpu/parallel.h"

namespace trainfare::backend::cpu {
namespace {

using graph::Value;
using kernels::BlockedGemm;
using kernels::divide_up;
namespace op = graph::op;

struct Multiplication {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  bool transposes_left = false;
  bool transposes_right = false;

  // The nonzero share of the left operand below which it pays to skip the rest.
  [[nodiscard]] double sparse_below() const {
    constexpr double kRelativeRate = 0.6;  // It loads a vector for each multiply-add.
    constexpr std::int64_t kSide = kernels::sparse::kPanelSide;
    return kRelativeRate * static_cast<double>(columns) /
           static_cast<double>(divide_up(columns, kSide) * kSide);
  }
};

// Emits the product of `left` and a node's second operand, with the addition and the ReLU's gradient that
// follow it.
void emit_gemm(Lowering& lowering, Value value, Tensor left, const Multiplication& size) {
  // Each tile packs its own part of the right operand, which takes as long as about ten rows.
  constexpr std::int64_t kLeastRows = 300;
  ThreadPool* pool = lowering.pool();
  const std::int64_t threads = pool->threads();
  const std::int64_t across = divide_up(size.columns, BlockedGemm::kMostColumns);
  const std::int64_t tall_tiles = std::max<std::int64_t>(1, size.rows / kLeastRows);
  // A filter's gradient may be too small to share out, and its depth is then shared instead.
  const std::int64_t layers = size.transposes_left && across * tall_tiles < threads
                                  ? std::min(divide_up(threads, across * tall_tiles),
                                             divide_up(size.depth, BlockedGemm::kDepthAtOnce))
                                  : 1;
  const std::int64_t for_each_thread = divide_up(threads, across * layers);
  const std::int64_t down =
      std::min(size.rows, for_each_thread * std::clamp<std::int64_t>(tall_tiles / for_each_thread, 1, 4));

  const bool may_skip_zeros =
      !size.transposes_right && may_be_sparse(lowering.graph(), lowering.graph()[value].operands[0]);
  const Tensor right = lowering.operand(value, 1);
  const Tensor addend = lowering.absorb_addition(value);
  const Tensor gate = layers == 1 && !may_skip_zeros ? lowering.absorb_gate(value) : Tensor{};
  lowering.emit([=, result = lowering.tensor(value),
                 other_layers = lowering.parts(layers - 1, size.rows * size.columns * 4),
                 scratch = lowering.parts(threads, std::max(BlockedGemm::kScratchFloats * 4,
                                                            kernels::sparse::gemm_scratch_bytes()))](Step&) {
    const auto multiply_tile = may_skip_zeros && sampled_share(left) < size.sparse_below()
                                   ? kernels::sparse::multiply_tile
                                   : kernels::multiply_tile;
    pool->for_each(layers * down * across, [&](std::int64_t task, int thread) {
      const std::int64_t layer = task / (down * across);
      const std::int64_t column = task % across * BlockedGemm::kMostColumns;
      multiply_tile(
          {.left = {left.data<float>(), size.transposes_left ? size.rows : size.depth, size.transposes_left},
           .right = {right.data<float>(), size.transposes_right ? size.depth : size.columns,
                     size.transposes_right},
           .result = layer == 0 ? result.data<float>() : other_layers.of<float>(layer - 1),
           .addend = layer == 0 ? addend.data<float>() : nullptr,
           .gate = gate.data<float>(),
           .result_stride = size.columns},
          kernels::share(size.rows, task / across % down, down),
          {column, std::min(size.columns, column + BlockedGemm::kMostColumns)},
          kernels::share(size.depth, layer, layers), scratch.of<float>(thread));
    });
    for (std::int64_t layer = 1; layer < layers; ++layer)
      kernels::add(result.reals(), {graph::DType::f32, other_layers.of(layer - 1)}, result.reals(),
                   size.rows * size.columns);
  });
}

}  // namespace

void lower_pointwise(Lowering& lowering, Value value) {
  const Pieces pixels = Pieces::pixels(operand_type(lowering, value, 0));
  emit_gemm(lowering, value, lowering.operand(value, 0),
            {pixels.count, lowering.graph().type(value).shape.back(), pixels.size});
}

void lower_pointwise_input_gradient(Lowering& lowering, Value value) {
  const Pieces pixels = Pieces::pixels(operand_type(lowering, value, 0));
  emit_gemm(lowering, value, lowering.operand(value, 0),
            {.rows = pixels.count,
             .columns = lowering.graph().type(value).shape.back(),
             .depth = pixels.size,
             .transposes_right = true});
}

void lower_filter_gradient_as_gemm(Lowering& lowering, Value value, const graph::Geometry& at) {
  const Pieces pixels{at.batch * at.output.area(), at.size.area() * at.channels};
  Tensor patches = lowering.operand(value, 0);
  if (at.size.area() > 1 || at.stride.area() > 1) {
    const Tensor images = std::exchange(patches, lowering.scratch(pixels.count * pixels.size * 4));
    lowering.emit_named(lowering.graph()[value].layer, "patches", [=, pool = lowering.pool()](Step&) {
      pool->for_ranges(pixels.count, pixels.grain(), [&](auto begin, auto end, int) {
        kernels::copy_patches(at, images.data<float>(), {begin, end}, patches.data<float>());
      });
    });
  }
  emit_gemm(lowering, value, lowering.keep(patches),
            {.rows = pixels.size,
             .columns = lowering.graph().type(value).shape.back(),
             .depth = pixels.count,
             .transposes_left = true});
}

}  // namespace trainfare::backend::cpu
