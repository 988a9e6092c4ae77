#pragma once

#include <optional>

#include "engine/backend/cpu/kernels/update.h"
#include "engine/backend/cpu/lowering.h"

namespace trainfare::backend::cpu {

// An update, and whether its kernel works out the gradient for itself.
struct PlannedUpdate {
  graph::Update update;
  bool makes_dense_gradient = false;  // The gradient is made a tile at a time, and never stored whole.

  [[nodiscard]] std::vector<graph::Value> scalars() const;
};

// Call before lowering any node: it postpones those that the update takes over.
PlannedUpdate plan_update(Lowering& lowering, const graph::Update& update);
// Whether the next node is the input's gradient of the same dense layer, and the last to need its weights.
// One pass over them then serves both.
bool may_join(Lowering& lowering, const PlannedUpdate& planned, graph::Value next);
// Whether an update from a stored gradient has all that it needs, and no node still needs the old weights.
bool may_begin(Lowering& lowering, const PlannedUpdate& planned);
// An update from a stored gradient only joins the pool's backlog, which `finish_updates` waits for.
void lower_update(Lowering& lowering, const PlannedUpdate& planned,
                  std::optional<graph::Value> input_gradient = std::nullopt);
void finish_updates(Lowering& lowering, std::span<const PlannedUpdate> all);
void lower_assignment(Lowering& lowering, const graph::Assignment& assignment);

// Gives, once a step, the addresses and the scalars for kernels::apply_update.
using UpdateSource = std::function<kernels::Update()>;

// lower_dense.cpp: one kernel that makes a DenseWeightGradient and applies it.
bool takes_dense_update(const Lowering& lowering, graph::Value gradient);
bool takes_both_dense_gradients(const Lowering& lowering, graph::Value gradient, graph::Value input_gradient);
void lower_dense_update(Lowering& lowering, graph::Value gradient, std::optional<graph::Value> input_gradient,
                        std::string name, UpdateSource source);

}  // namespace trainfare::backend::cpu
