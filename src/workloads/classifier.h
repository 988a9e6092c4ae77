#pragma once

#include "graph/optimizer.h"
#include "workloads/layers.h"
#include "workloads/workload.h"

namespace trainfare::workloads {

// A network that labels images held in memory, trained on cross-entropy plus its layers' penalties. If the
// optimizer averages weights, evaluation uses the averages.
struct Classifier {
  data::Family family;
  graph::Value (*logits)(Layers& layers, graph::Value byte_images);
  graph::Optimizer optimizer;

  // As Definition::create.
  std::unique_ptr<Workload> operator()(const Settings& settings) const;
};

}  // namespace trainfare::workloads
