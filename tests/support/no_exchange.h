#pragma once

#include "engine/backend/backend.h"

namespace trainfare::backend::cpu {

// Its presence keeps the gradients and the updates apart.
class NoExchange final : public GradientExchange {
 public:
  void gradient_ready(graph::VariableId /*parameter*/, std::span<float> /*gradient*/) override {}
  bool finish() override { return true; }
};

}  // namespace trainfare::backend::cpu
