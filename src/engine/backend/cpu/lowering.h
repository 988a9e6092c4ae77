#pragma once

// Turns one entry point's graph into a list of kernels. Nodes are visited in order; the function that lowers
// one may absorb later nodes, which is how operations fuse. What fuses depends only on the graph, the
// instruction set and the thread count, never on timing, so that a resumed run repeats bit for bit.

#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "engine/backend/cpu/schedule.h"
#include "engine/backend/cpu/state.h"
#include "engine/backend/cpu/thread_pool.h"

namespace trainfare::backend::cpu {

class Runtime;

// The bias and ReLU that a convolution or a dense layer has absorbed, and where the result now goes.
struct Epilogue {
  Tensor bias;
  bool has_relu = false;
  Tensor result;
};

// Where a kernel that works pixel by pixel writes: some channels of a tensor, perhaps through a ReLU.
struct Destination {
  Tensor whole;
  std::int64_t stride = 0;
  std::int64_t first_channel = 0;
  bool has_relu = false;

  [[nodiscard]] kernels::Rows from(std::int64_t pixel) const {
    return {whole.reals((pixel * stride) + first_channel), stride};
  }
};

// The gradient behind a max-pool, before it is spread out: one value and one winning position for each
// window.
struct PooledGradient {
  graph::Geometry pool;
  Tensor values;
  Tensor winners;
};

// Elementwise work below this many elements is quicker than waking another thread.
inline constexpr std::int64_t kElementsPerTask = 16384;

class Lowering {
 public:
  Lowering(const graph::Graph& graph, const graph::Variables& variables, const CompileOptions& options,
           Runtime& runtime, State& state);

  Schedule finish() &&;

  [[nodiscard]] const graph::Graph& graph() const { return *graph_; }
  [[nodiscard]] const graph::Variables& variables() const { return *variables_; }
  [[nodiscard]] const CompileOptions& options() const { return options_; }
  [[nodiscard]] Runtime& runtime() const { return *runtime_; }
  [[nodiscard]] ThreadPool* pool() const;
  [[nodiscard]] bool takes_own_gemms(graph::DType dtype) const;
  [[nodiscard]] StoredVariable* stored(graph::VariableId id) const { return &state_->at(id); }

  // Memory asked for through these stays alive until the next kernel emitted, and its pipeline, has run.
  Tensor tensor(graph::Value value);
  Tensor operand(graph::Value value, std::size_t index) { return tensor(graph()[value].operands[index]); }
  Tensor scratch(std::int64_t bytes, graph::DType dtype = graph::DType::f32);
  Parts parts(std::int64_t count, std::int64_t bytes_each);
  Tensor keep(Tensor tensor);
  ByExample by_example(Tensor tensor, std::int64_t batch);
  // Gives `value` the memory of `spent` if that is a temporary, which saves fetching other memory only to
  // overwrite it. No later kernel may read `spent`.
  void overwrite(graph::Value spent, graph::Value value);

  // The kernel is named after the nodes lowered or absorbed since the last one.
  void emit(Run run, bool prepares_input = false);
  void emit(Stage stage, bool prepares_input = false);
  void emit_named(std::string layer, std::string name, Run run, std::int64_t flops = 0);

  // The nodes that read `value`, once for each use.
  [[nodiscard]] const std::vector<graph::Value>& consumers(graph::Value value) { return consumers_[value]; }
  [[nodiscard]] std::optional<graph::Value> read_of(graph::VariableId id) const {
    return reads_.contains(id) ? std::optional(reads_.at(id)) : std::nullopt;
  }
  // Whether `value` has exactly one use, be it by a node or as a result of the step.
  [[nodiscard]] bool is_used_once(graph::Value value) const { return uses_.at(value) == 1; }
  [[nodiscard]] bool is_used_only_by_nodes(graph::Value value) {
    return uses_.at(value) == consumers(value).size();
  }
  // The node of kind Op that is the only use of `value`, if there is one.
  template <class Op>
  std::optional<graph::Value> only_consumer(graph::Value value) {
    if (!is_used_once(value) || consumers(value).empty()) return std::nullopt;
    const graph::Value consumer = consumers(value).front();
    return graph()[consumer].template as<Op>() != nullptr ? std::optional(consumer) : std::nullopt;
  }

  [[nodiscard]] bool is_done(graph::Value value) const { return done_.contains(value); }
  // Marks a later node as done by the next kernel.
  void absorb(graph::Value value);
  // Marks a node as left to a kernel that comes later.
  void postpone(graph::Value value) { done_.insert(value); }
  Epilogue absorb_epilogue(graph::Value value);
  Epilogue absorb_relu(graph::Value value);
  // Its place in the concatenation that is its only use, if there is one. Either may end with a ReLU.
  Destination absorb_destination(graph::Value value);
  // Absorbs the only use of `value` if that adds to it something that is ready. Returns that, or an empty
  // tensor, and moves `value` on to the sum. A kernel that reads each element just before it writes it may
  // let the sum overwrite it.
  Tensor absorb_addition(graph::Value& value, bool may_overwrite = false);
  // The same for the gradient of a ReLU. Returns that ReLU's result.
  Tensor absorb_gate(graph::Value& value);
  // Absorbs the gradient of a ReLU whose result is `activation`, if `gradient` goes nowhere else. Returns the
  // value to compute: that ReluGradient, or else `gradient` itself.
  graph::Value absorb_relu_gradient(graph::Value gradient, graph::Value activation);

  // What kernels leave for later ones, by the value that it belongs to.
  std::set<graph::Value> concatenated;  // Already in their places.
  std::map<graph::Value, Tensor> pool_winners;
  std::map<graph::Value, PooledGradient> pooled_gradients;
  // Also by how many lines lie side by side, and by the transform.
  std::map<std::tuple<graph::Value, std::int64_t, std::vector<float>>, Tensor> line_spectra;

 private:
  void lower(graph::Value value);
  void copy_outputs();
  void announce_gradients(std::set<graph::VariableId>& announced);

  const graph::Graph* graph_;
  const graph::Variables* variables_;
  CompileOptions options_;
  Runtime* runtime_;
  State* state_;
  Schedule schedule_;
  std::map<graph::Value, std::vector<graph::Value>> consumers_;
  std::map<graph::Value, std::size_t> uses_;
  std::map<graph::VariableId, graph::Value> reads_;
  std::map<graph::Value, Buffer*> buffers_;
  std::set<graph::Value> done_;
  std::vector<graph::Value> in_next_kernel_;
  std::optional<std::size_t> first_of_node_;  // A node's several kernels are shown as one.
};

// lower_layers.cpp
void lower(Lowering& lowering, graph::Value value, const graph::op::Constant& constant);
void lower(Lowering& lowering, graph::Value value, const graph::op::StepScalar& scalar);
void lower(Lowering& lowering, graph::Value value, const graph::op::ScalePixels& scale);
void lower(Lowering& lowering, graph::Value value, const graph::op::AugmentImages& augment);
void lower(Lowering& lowering, graph::Value value, const graph::op::BiasAdd& add);
void lower(Lowering& lowering, graph::Value value, const graph::op::BiasGradient& gradient);
void lower(Lowering& lowering, graph::Value value, const graph::op::Relu& relu);
void lower(Lowering& lowering, graph::Value value, const graph::op::ReluGradient& gradient);
void lower(Lowering& lowering, graph::Value value, const graph::op::LocalResponseNorm& norm);
void lower(Lowering& lowering, graph::Value value, const graph::op::LocalResponseNormGradient& gradient);
void lower(Lowering& lowering, graph::Value value, const graph::op::Dropout& dropout);
void lower(Lowering& lowering, graph::Value value, const graph::op::Concatenate& concatenate);
void lower(Lowering& lowering, graph::Value value, const graph::op::Slice& slice);
void lower(Lowering& lowering, graph::Value value, const graph::op::Add& add);
void lower(Lowering& lowering, graph::Value value, const graph::op::L2Penalty& penalty);
void lower(Lowering& lowering, graph::Value value, const graph::op::L2PenaltyGradient& gradient);

// lower_losses.cpp
void lower(Lowering& lowering, graph::Value value, const graph::op::CrossEntropy& loss);
void lower(Lowering& lowering, graph::Value value, const graph::op::CrossEntropyGradient& gradient);
void lower(Lowering& lowering, graph::Value value, const graph::op::CountCorrect& count);
void lower(Lowering& lowering, graph::Value value, const graph::op::BellmanTargets& targets);
void lower(Lowering& lowering, graph::Value value, const graph::op::HuberLoss& loss);
void lower(Lowering& lowering, graph::Value value, const graph::op::HuberLossGradient& gradient);

// lower_pools.cpp
void lower(Lowering& lowering, graph::Value value, const graph::op::MaxPool& pool);
void lower(Lowering& lowering, graph::Value value, const graph::op::MaxPoolGradient& gradient);
void lower(Lowering& lowering, graph::Value value, const graph::op::AveragePool& pool);
void lower(Lowering& lowering, graph::Value value, const graph::op::AveragePoolGradient& gradient);
void lower(Lowering& lowering, graph::Value value, const graph::op::Subsample& subsample);
void lower(Lowering& lowering, graph::Value value, const graph::op::SubsampleGradient& gradient);

// lower_batch_norm.cpp
void lower(Lowering& lowering, graph::Value value, const graph::op::BatchMoments& moments);
void lower(Lowering& lowering, graph::Value value, const graph::op::BatchNorm& norm);
void lower(Lowering& lowering, graph::Value value, const graph::op::BatchNormSums& sums);
void lower(Lowering& lowering, graph::Value value, const graph::op::BatchNormInputGradient& gradient);
void lower(Lowering& lowering, graph::Value value, const graph::op::SumOfGroups& sum);
void lower(Lowering& lowering, graph::Value value, const graph::op::StoredBatchNorm& norm);

// lower_convolution.cpp
// Whether `consumer` can work from a PooledGradient, without it being spread out.
bool takes_pooled_gradient(const Lowering& lowering, graph::Value consumer, const graph::Geometry& pool);
void lower(Lowering& lowering, graph::Value value, const graph::op::Convolution& convolution);
void lower(Lowering& lowering, graph::Value value, const graph::op::ConvolutionInputGradient& gradient);
void lower(Lowering& lowering, graph::Value value, const graph::op::ConvolutionFilterGradient& gradient);

// lower_dense.cpp
void lower(Lowering& lowering, graph::Value value, const graph::op::Dense& dense);
void lower(Lowering& lowering, graph::Value value, const graph::op::DenseInputGradient& gradient);
void lower(Lowering& lowering, graph::Value value, const graph::op::DenseWeightGradient& gradient);

}  // namespace trainfare::backend::cpu
