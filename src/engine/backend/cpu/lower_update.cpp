#include "engine/backend/cpu/lower_update.h"

#include <algorithm>
#include <cstring>

namespace trainfare::backend::cpu {
namespace {

using graph::Value;

// Of the backlog, in elements. It keeps a thread from its next task for some microseconds.
constexpr std::int64_t kPiece = 8192;

UpdateSource source_of(Lowering& lowering, const PlannedUpdate& planned) {
  const graph::Update& update = planned.update;
  StoredVariable* parameter = lowering.stored(update.parameter);
  kernels::Update fixed{.weights = parameter->values().data(), .l2_strength = update.l2_strength};
  if (const auto* adam = std::get_if<graph::AdamRule>(&update.rule)) {
    fixed.adam = {.m = lowering.stored(adam->m)->values().data(),
                  .v = lowering.stored(adam->v)->values().data(),
                  .m_gain = static_cast<float>(1 - adam->beta1),
                  .v_gain = static_cast<float>(1 - adam->beta2),
                  .epsilon = static_cast<float>(adam->epsilon)};
  }
  if (const auto* rms = std::get_if<graph::RmsPropRule>(&update.rule)) {
    fixed.rms = {.a = lowering.stored(rms->a)->values().data(),
                 .u = lowering.stored(rms->u)->values().data(),
                 .a_gain = static_cast<float>(1 - rms->decay),
                 .momentum = static_cast<float>(rms->momentum),
                 .epsilon = static_cast<float>(rms->epsilon)};
  }
  StoredVariable* shadow = update.average ? lowering.stored(update.average->shadow) : nullptr;
  const Tensor decay = update.average ? lowering.tensor(update.average->decay) : Tensor{};

  return [=, rate = lowering.tensor(update.rate)] {
    kernels::Update now = fixed;
    now.rate = *rate.data<float>();
    now.rounded_weights = parameter->rounded_copy();
    if (shadow != nullptr) {
      shadow->mark_changed();
      now.average = shadow->values().data();
      now.average_gain = 1 - *decay.data<float>();
    }
    return now;
  };
}

// Whether an update may come before the graph's other nodes, apart from `next`.
bool may_come_early(Lowering& lowering, const PlannedUpdate& planned, std::optional<Value> next) {
  const graph::Graph& graph = lowering.graph();
  const auto is_a_leaf = [&](Value value) { return graph[value].operands.empty(); };
  const auto is_through = [&](Value reader) {
    // These two may be done and yet have their operand read later.
    return reader == next || (lowering.is_done(reader) && graph[reader].as<graph::op::Reshape>() == nullptr &&
                              graph[reader].as<graph::op::DenseWeightGradient>() == nullptr);
  };
  const std::optional<Value> weights = lowering.read_of(planned.update.parameter);
  return weights && lowering.options().exchange == nullptr &&
         std::ranges::all_of(planned.scalars(), is_a_leaf) && lowering.is_used_only_by_nodes(*weights) &&
         std::ranges::all_of(lowering.consumers(*weights), is_through);
}

}  // namespace

PlannedUpdate plan_update(Lowering& lowering, const graph::Update& update) {
  PlannedUpdate planned{.update = update};
  if (lowering.options().exchange != nullptr) return planned;  // It must see whole gradients.
  const Value gradient = planned.update.gradient;
  if (takes_dense_update(lowering, gradient) && lowering.is_used_once(gradient)) {
    lowering.postpone(gradient);
    planned.makes_dense_gradient = true;
  }
  return planned;
}

std::vector<Value> PlannedUpdate::scalars() const {
  return update.average ? std::vector{update.rate, update.average->decay} : std::vector{update.rate};
}

bool may_join(Lowering& lowering, const PlannedUpdate& planned, Value next) {
  return planned.makes_dense_gradient &&
         takes_both_dense_gradients(lowering, planned.update.gradient, next) &&
         lowering.graph()[next].operands[1] == lowering.read_of(planned.update.parameter) &&
         may_come_early(lowering, planned, next);
}

bool may_begin(Lowering& lowering, const PlannedUpdate& planned) {
  return !planned.makes_dense_gradient && lowering.is_done(planned.update.gradient) &&
         may_come_early(lowering, planned, std::nullopt);
}

void lower_update(Lowering& lowering, const PlannedUpdate& planned, std::optional<Value> input_gradient) {
  const graph::Variable& parameter = lowering.variables()[planned.update.parameter];
  UpdateSource source = source_of(lowering, planned);
  if (planned.makes_dense_gradient) {
    if (input_gradient) lowering.postpone(*input_gradient);
    lower_dense_update(lowering, planned.update.gradient, input_gradient, parameter.name, std::move(source));
    return;
  }
  lowering.emit_named("", "update",
                      [source, pool = lowering.pool(), gradient = lowering.tensor(planned.update.gradient),
                       count = parameter.type().elements()](Step&) {
                        pool->backlog().add(kernels::divide_up(count, kPiece),
                                            [=, update = source()](std::int64_t piece) {
                                              const std::int64_t first = piece * kPiece;
                                              kernels::apply_update(update, gradient.data<float>() + first,
                                                                    first, std::min(kPiece, count - first));
                                            });
                      });
}

void finish_updates(Lowering& lowering, std::span<const PlannedUpdate> all) {
  if (std::ranges::all_of(all, &PlannedUpdate::makes_dense_gradient)) return;
  for (const PlannedUpdate& planned : all) {
    if (!planned.makes_dense_gradient) lowering.tensor(planned.update.gradient);  // Keeps it alive.
  }
  lowering.emit_named("", "update", [pool = lowering.pool()](Step&) { pool->finish_backlog(); });
}

void lower_assignment(Lowering& lowering, const graph::Assignment& assignment) {
  lowering.emit_named(
      lowering.variables()[assignment.variable].name, "assignment",
      [source = lowering.tensor(assignment.value), target = lowering.stored(assignment.variable)](Step&) {
        std::memmove(target->values().data(), source.data(), target->values().size_bytes());
        target->mark_changed();
      });
}

}  // namespace trainfare::backend::cpu
