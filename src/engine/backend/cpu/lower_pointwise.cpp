#include "engine/backend/cpu/lower_pointwise.h"

#include "engine/backend/cpu/kernels/blocked_gemm.h"
#include "engine/backend/cpu/kernels/elementwise.h"
#include "engine/backend/cpu/kernels/gated_gemm.h"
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
};

// Up to BlockedGemm::kMostColumns of a product, and where they go.
struct Band {
  kernels::Range columns;
  Destination to;
};

// A product that is only cut into slices is written straight to them.
std::vector<Band> absorb_slices(Lowering& lowering, Value value) {
  const graph::Graph& graph = lowering.graph();
  const bool is_sliced = lowering.is_used_only_by_nodes(value) &&
                         std::ranges::all_of(lowering.consumers(value), [&](Value reader) {
                           return graph[reader].as<op::Slice>() != nullptr;
                         });
  std::vector<Band> bands;
  for (const Value part : is_sliced ? lowering.consumers(value) : std::vector{value}) {
    if (is_sliced) lowering.absorb(part);
    const std::int64_t offset = is_sliced ? graph[part].as<op::Slice>()->first : 0;
    const std::int64_t width = graph.type(part).shape.back();
    for (std::int64_t first = 0; first < width; first += BlockedGemm::kMostColumns)
      bands.push_back({{offset + first, offset + std::min(width, first + BlockedGemm::kMostColumns)},
                       {lowering.tensor(part), width, first}});
  }
  return bands;
}

// The result of the ReLU whose gradient will discard some of `value`, if nothing else needs all of it.
std::optional<Value> gate_ahead(Lowering& lowering, Value value) {
  const graph::Graph& graph = lowering.graph();
  const auto spread = lowering.only_consumer<op::SubsampleGradient>(value);
  value = spread.value_or(value);
  while (const auto sum = lowering.only_consumer<op::Add>(value)) value = *sum;
  const auto gated = lowering.only_consumer<op::ReluGradient>(value);
  if (!gated) return std::nullopt;
  const Value activation = graph[*gated].operands[0];
  if (!spread) return activation;
  for (const Value reader : lowering.consumers(activation)) {
    const auto* subsample = graph[reader].as<op::Subsample>();
    if (subsample != nullptr && subsample->offset == graph[*spread].as<op::SubsampleGradient>()->offset &&
        lowering.is_done(reader))
      return reader;
  }
  return std::nullopt;
}

// By a sample of this step's zeros. Either tensor may be absent.
auto quickest_kernel(const Multiplication& size, const Tensor& sparse_left, const Tensor& gate) {
  const auto is_below = [](const Tensor& tensor, double share) {
    return tensor.buffer != nullptr && sampled_share(tensor) < share;
  };
  if (is_below(gate, kernels::gated::pays_below(size.depth))) return kernels::gated::multiply_tile;
  if (is_below(sparse_left, kernels::sparse::gemm_pays_below(size.columns)))
    return kernels::sparse::multiply_tile;
  return kernels::multiply_tile;
}

// Emits the product of `left` and a node's second operand, with the ReLU's gradient, the additions and the
// slices that follow it.
void emit_gemm(Lowering& lowering, Value value, Tensor left, const Multiplication& size) {
  ThreadPool* pool = lowering.pool();
  const std::int64_t threads = pool->threads();
  const std::int64_t tall_tiles = std::max<std::int64_t>(1, size.rows / BlockedGemm::kLeastRows);
  const std::int64_t tiles = tall_tiles * divide_up(size.columns, BlockedGemm::kMostColumns);
  // A filter's gradient may be too small to share out, and its depth is then shared instead.
  const std::int64_t layers =
      size.transposes_left && tiles < threads
          ? std::min(divide_up(threads, tiles), divide_up(size.depth, BlockedGemm::kDepthAtOnce))
          : 1;

  const bool may_skip_zeros =
      !size.transposes_right && may_be_sparse(lowering.graph(), lowering.graph()[value].operands[0]);
  const Tensor right = lowering.operand(value, 1);
  const Tensor addend = lowering.absorb_addition(value);
  const auto activation = size.transposes_right ? gate_ahead(lowering, value) : std::nullopt;
  const Tensor coming_gate = activation ? lowering.tensor(*activation) : Tensor{};
  const Tensor gate = layers == 1 && !may_skip_zeros ? lowering.absorb_gate(value) : Tensor{};
  const Tensor bypass = gate.buffer != nullptr ? lowering.absorb_addition(value) : Tensor{};
  const std::vector<Band> bands = absorb_slices(lowering, value);
  const std::int64_t across = std::ssize(bands);
  const std::int64_t for_each_thread = divide_up(threads, across * layers);
  const std::int64_t down =
      std::min(size.rows, for_each_thread * std::clamp<std::int64_t>(tall_tiles / for_each_thread, 1, 4));

  lowering.emit([=, other_layers = lowering.parts(layers - 1, size.rows * size.columns * 4),
                 scratch = lowering.parts(threads, std::max({BlockedGemm::kScratchFloats * 4,
                                                             kernels::sparse::gemm_scratch_bytes(),
                                                             kernels::gated::scratch_bytes()}))](Step&) {
    const auto multiply_tile = quickest_kernel(size, may_skip_zeros ? left : Tensor{}, coming_gate);
    const Tensor own_gate = multiply_tile == kernels::gated::multiply_tile ? coming_gate : gate;
    pool->for_each(layers * down * across, [&](std::int64_t task, int thread) {
      const std::int64_t layer = task / (down * across);
      const Band& band = bands[task % across];
      const auto part_of = [&](const Tensor& whole, std::int64_t stride, bool is_transposed = false) {
        return kernels::Matrix{whole.data<float>(), stride, is_transposed}.from_column(band.columns.begin);
      };
      multiply_tile(
          {.left = {left.data<float>(), size.transposes_left ? size.rows : size.depth, size.transposes_left},
           .right = part_of(right, size.transposes_right ? size.depth : size.columns, size.transposes_right),
           .result = (layer == 0 ? band.to.whole.data<float>() : other_layers.of<float>(layer - 1)) +
                     band.to.first_channel,
           .result_stride = band.to.stride,
           .addend = part_of(layer == 0 ? addend : Tensor{}, size.columns),
           .gate = part_of(own_gate, size.columns),
           .bypass = part_of(bypass, size.columns)},
          kernels::share(size.rows, task / across % down, down), {0, band.columns.size()},
          kernels::share(size.depth, layer, layers), scratch.of<float>(thread));
    });
    const kernels::Reals sum = bands.front().to.whole.reals();  // No filter's gradient is sliced.
    for (std::int64_t layer = 1; layer < layers; ++layer)
      kernels::add(sum, {graph::DType::f32, other_layers.of(layer - 1)}, sum, size.rows * size.columns);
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
