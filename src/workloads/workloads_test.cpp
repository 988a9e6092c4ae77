#include <gtest/gtest.h>

#include "graph/cost.h"
#include "workloads/workload.h"

namespace trainfare::workloads {
namespace {

TEST(Workloads, HaveTheirPublishedSizes) {
  struct Size {
    std::string name;
    std::int64_t parameters;
    std::int64_t forward_multiply_adds;
    std::int64_t training_multiply_adds;
  };
  for (const Size& size :
       {Size{"mnist-softmax", 7850, 7840, 15'680}, Size{"deep-mnist", 3'274'634, 13'883'904, 41'024'512},
        Size{"cifar10", 1'068'298, 18'470'784, 52'647'552}}) {
    const auto workload = find_definition(size.name).create({.data = "synthetic", .batch = 3});
    const graph::Program& program = workload->program();
    const auto multiply_adds_an_example = [&](const char* entry) {
      const graph::Graph& graph = program.entries.at(entry);
      std::int64_t flops = 0;
      for (const graph::OperationCost& cost : operation_costs(graph, program.variables)) flops += cost.flops;
      return flops / 2 / graph.type(graph.inputs()[0]).shape[0];
    };
    EXPECT_EQ(program.variables.parameter_count(), size.parameters);
    EXPECT_EQ(multiply_adds_an_example("evaluate"), size.forward_multiply_adds);
    EXPECT_EQ(multiply_adds_an_example("train"), size.training_multiply_adds);
  }
}

}  // namespace
}  // namespace trainfare::workloads
