#include "base/error.h"
#include "engine/backend/cpu/kernels/elementwise.h"
#include "engine/backend/cpu/kernels/pooling.h"
#include "engine/backend/cpu/parallel.h"

namespace trainfare::backend::cpu {
namespace {

using graph::Value;
namespace op = graph::op;

graph::Geometry checked_geometry(const graph::Window& window, const graph::TensorType& images) {
  if (window.size.area() > kernels::kMostPoolPositions)
    throw Error("a pool's window may have {} positions at most", kernels::kMostPoolPositions);
  return geometry_of(window, images.shape);
}

// A subsample is an average pool whose window is one pixel, moved on by the offset.
graph::Geometry subsample_geometry(std::int64_t offset, const graph::TensorType& images) {
  graph::Geometry at = graph::geometry_of({.stride = {2, 2}}, images.shape);
  at.pad_before = {-offset, -offset};
  return at;
}

void emit_average_pool(Lowering& lowering, Value value, const graph::Geometry& at) {
  lowering.emit(
      {.batch = at.batch,
       .each_example = [=, x = lowering.by_example(lowering.operand(value, 0), at.batch),
                        y = lowering.by_example(lowering.tensor(value), at.batch)](const Example& example) {
         kernels::average_pool(at, x.of(example), y.of(example));
       }});
}

// With the addition that follows.
void emit_average_pool_gradient(Lowering& lowering, Value value, const graph::Geometry& at) {
  const ByExample g = lowering.by_example(lowering.operand(value, 0), at.batch);
  const ByExample addend = lowering.by_example(lowering.absorb_addition(value, true), at.batch);
  lowering.emit({.batch = at.batch,
                 .each_example = [=, result = lowering.by_example(lowering.tensor(value), at.batch)](
                                     const Example& example) {
                   kernels::spread_evenly(at, g.of(example), addend.of(example), result.of(example));
                 }});
}

}  // namespace

void lower(Lowering& lowering, Value value, const op::MaxPool& pool) {
  const graph::Geometry at = checked_geometry(pool.window, operand_type(lowering, value, 0));
  const auto each = [&](Tensor tensor) { return lowering.by_example(tensor, at.batch); };
  lowering.pool_winners[value] = lowering.scratch(lowering.graph().type(value).elements());
  lowering.emit({.batch = at.batch,
                 .each_example = [at, x = each(lowering.operand(value, 0)), y = each(lowering.tensor(value)),
                                  winners = each(lowering.pool_winners[value])](const Example& example) {
                   kernels::max_pool(at, x.of(example), y.of(example), winners.bytes_of(example));
                 }});
}

void lower(Lowering& lowering, Value value, const op::MaxPoolGradient& gradient) {
  const std::vector<Value>& operands = lowering.graph()[value].operands;
  const graph::Geometry at = geometry_of(gradient.window, lowering.graph().type(value).shape);
  const auto each = [&](Tensor tensor) { return lowering.by_example(tensor, at.batch); };
  const ByExample winners = each(lowering.pool_winners.at(operands[1]));
  const ByExample g = each(lowering.operand(value, 2));

  // A winner passed the ReLU exactly where the pool's result is positive, so the ReLU's gradient can be
  // applied before spreading, and the large activation need not be kept for it.
  Value result = lowering.absorb_relu_gradient(value, operands[0]);
  const bool has_relu = result != value;
  const ByExample pooled = has_relu ? each(lowering.operand(value, 1)) : ByExample{};
  const ByExample gated = has_relu ? each(lowering.scratch(g.whole.buffer->bytes, g.whole.dtype)) : g;
  lowering.pooled_gradients[result] = {at, gated.whole, winners.whole};
  const bool spreads = !lowering.is_used_only_by_nodes(result) ||
                       !std::ranges::all_of(lowering.consumers(result), [&](Value consumer) {
                         return takes_pooled_gradient(lowering, consumer, at);
                       });
  const ByExample addend = lowering.by_example(lowering.absorb_addition(result, true), at.batch);

  lowering.emit({.batch = at.batch,
                 .each_example = [=, spread = spreads ? each(lowering.tensor(result))
                                                      : ByExample{}](const Example& example) {
                   if (has_relu)
                     kernels::keep_where_positive(pooled.of(example), g.of(example), gated.of(example),
                                                  at.output.area() * at.channels);
                   if (spreads)
                     kernels::spread_to_winners(at, gated.of(example), winners.bytes_of(example),
                                                addend.of(example), spread.of(example));
                 }});
}

void lower(Lowering& lowering, Value value, const op::AveragePool& pool) {
  emit_average_pool(lowering, value, checked_geometry(pool.window, operand_type(lowering, value, 0)));
}

void lower(Lowering& lowering, Value value, const op::AveragePoolGradient& gradient) {
  emit_average_pool_gradient(lowering, value,
                             checked_geometry(gradient.window, lowering.graph().type(value)));
}

void lower(Lowering& lowering, Value value, const op::Subsample& subsample) {
  emit_average_pool(lowering, value, subsample_geometry(subsample.offset, operand_type(lowering, value, 0)));
}

void lower(Lowering& lowering, Value value, const op::SubsampleGradient& gradient) {
  emit_average_pool_gradient(lowering, value,
                             subsample_geometry(gradient.offset, lowering.graph().type(value)));
}

}  // namespace trainfare::backend::cpu
