#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/kernels/pooling.h"
#include "backend/cpu/parallel.h"
#include "base/error.h"

namespace trainfare::backend::cpu {
namespace {

using graph::Value;
namespace op = graph::op;

void check_size(const graph::Window& window) {
  if (window.size.area() > kernels::kMostPoolPositions)
    throw Error("a pool's window may have {} positions at most", kernels::kMostPoolPositions);
}

// Emits kernel(geometry, operand, result, examples), where `images` is the larger of the two.
template <class Work>
void emit_by_examples(Lowering& lowering, Value value, const graph::Window& window,
                      const graph::TensorType& images, Work kernel) {
  check_size(window);
  emit_parallel(lowering, Pieces::examples(images),
                [=, at = geometry_of(window, images.shape), x = lowering.operand(value, 0),
                 y = lowering.tensor(value)](const Step&, auto first, auto count, int) {
                  kernel(at, x.reals(), y.reals(), kernels::Range{first, first + count});
                });
}

// A subsample is an average pool whose window is one pixel, moved on by the offset.
auto moved_on(std::int64_t offset, decltype(&kernels::average_pool) kernel) {
  return [=](graph::Geometry at, kernels::Reals x, kernels::Reals y, kernels::Range examples) {
    at.pad_before = {-offset, -offset};
    kernel(at, x, y, examples);
  };
}

}  // namespace

void lower(Lowering& lowering, Value value, const op::MaxPool& pool) {
  check_size(pool.window);
  const graph::Geometry at = geometry_of(pool.window, operand_type(lowering, value, 0).shape);
  const Tensor winners = lowering.pool_winners[value] =
      lowering.scratch(lowering.graph().type(value).elements());
  emit_parallel(lowering, Pieces::examples(operand_type(lowering, value, 0)),
                [=, x = lowering.operand(value, 0), y = lowering.tensor(value)](const Step&, auto first,
                                                                                auto count, int) {
                  kernels::max_pool(at, x.reals(), y.reals(), winners.data<std::uint8_t>(),
                                    {first, first + count});
                });
}

void lower(Lowering& lowering, Value value, const op::MaxPoolGradient& gradient) {
  const std::vector<Value>& operands = lowering.graph()[value].operands;
  const graph::Geometry at = geometry_of(gradient.window, lowering.graph().type(value).shape);
  const std::int64_t pooled_size = at.output.area() * at.channels;
  const Tensor winners = lowering.keep(lowering.pool_winners.at(operands[1]));
  const Tensor g = lowering.operand(value, 2);

  // A winner passed the ReLU exactly where the pool's result is positive, so the ReLU's gradient can be
  // applied before spreading, and the large activation need not be kept for it.
  const Value result = lowering.absorb_relu_gradient(value, operands[0]);
  const bool has_relu = result != value;
  const Tensor pooled = has_relu ? lowering.operand(value, 1) : Tensor{};
  const Tensor gated = has_relu ? lowering.scratch(g.buffer->bytes, g.dtype) : g;
  lowering.pooled_gradients[result] = {at, gated, winners};
  const bool spreads = !lowering.is_used_only_by_nodes(result) ||
                       !std::ranges::all_of(lowering.consumers(result), [&](Value consumer) {
                         return takes_pooled_gradient(lowering.graph(), consumer, at);
                       });

  emit_parallel(
      lowering, Pieces::examples(lowering.graph().type(value)),
      [=, spread = spreads ? lowering.tensor(result) : Tensor{}](const Step&, auto first, auto count, int) {
        const std::int64_t offset = first * pooled_size;
        if (has_relu)
          kernels::keep_where_positive(pooled.reals(offset), g.reals(offset), gated.reals(offset),
                                       count * pooled_size);
        if (spreads)
          kernels::spread_to_winners(at, gated.reals(), winners.data<std::uint8_t>(), spread.reals(),
                                     {first, first + count});
      });
}

void lower(Lowering& lowering, Value value, const op::AveragePool& pool) {
  emit_by_examples(lowering, value, pool.window, operand_type(lowering, value, 0), kernels::average_pool);
}

void lower(Lowering& lowering, Value value, const op::AveragePoolGradient& gradient) {
  emit_by_examples(lowering, value, gradient.window, lowering.graph().type(value), kernels::spread_evenly);
}

void lower(Lowering& lowering, Value value, const op::Subsample& subsample) {
  emit_by_examples(lowering, value, {.stride = {2, 2}}, operand_type(lowering, value, 0),
                   moved_on(subsample.offset, kernels::average_pool));
}

void lower(Lowering& lowering, Value value, const op::SubsampleGradient& gradient) {
  emit_by_examples(lowering, value, {.stride = {2, 2}}, lowering.graph().type(value),
                   moved_on(gradient.offset, kernels::spread_evenly));
}

}  // namespace trainfare::backend::cpu
