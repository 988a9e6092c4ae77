#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace trainfare::graph {

// Consecutive steps of one entry point. Each buffer holds one tensor a step, back to back, and the buffers
// come in the order of the graph's inputs and outputs.
struct Call {
  std::int64_t first_step = 0;
  std::int64_t steps = 1;
  std::int64_t first_example = 0;  // This batch's place in the global batch, which random draws depend on.
  std::span<const std::span<const std::byte>> inputs;
  std::span<const std::span<std::byte>> outputs;
};

// A compiled program, as far as a workload needs to know it.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void run(std::string_view entry, const Call& call) = 0;
};

}  // namespace trainfare::graph
