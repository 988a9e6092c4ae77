// Random networks give the same results whether or not their kernels fuse and reuse each other's memory.

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "engine/backend/backend.h"
#include "engine/graph/gradients.h"
#include "support/random_tensors.h"

namespace trainfare::backend::cpu {
namespace {

using graph::Value;

class RandomNetwork {
 public:
  explicit RandomNetwork(const graph::TensorType& x) : values_{graph().input(x)}, sources_(values_) {
    for (std::int64_t left = between(2, 14); left > 0; --left) values_.push_back(any_layer());
    std::vector<Value> ends = values_;
    std::erase_if(ends, [&](Value value) { return used_.contains(value); });
    Value y = ends.size() > 1 ? graph().concatenate(ends) : ends.front();
    if (between(0, 1) == 1) y = pointwise(graph().relu(y));
    if (between(0, 2) == 0) y = halved(between(0, 1) == 1 ? graph().relu(y) : y);
    for (const Value gradient : gradients(graph(), y, graph().input(graph().type(y)), sources_))
      graph().add_output(gradient);
    graph().add_output(y);
  }

  graph::Graph& graph() { return program_.entries["step"]; }

  // A value that is also an output has a second use, so nothing may absorb or overwrite it.
  void forbid_fusion() {
    for (const Value value : graph().live_values()) graph().add_output(value);
  }

  std::vector<std::vector<std::byte>> outputs(int threads) {
    const auto backend = open_backend({.threads = threads});
    const auto executable = backend->compile(program_, {});
    initialize(*executable, program_.variables, 1);
    const std::array inputs{random_tensor(graph().type(graph().inputs()[0]), -1),
                            random_tensor(graph().type(graph().inputs()[1]), -1)};
    std::vector<std::vector<std::byte>> results;
    for (const Value output : graph().outputs()) results.emplace_back(graph().type(output).bytes());
    executable->run("step", {.inputs = std::array<std::span<const std::byte>, 2>{inputs[0], inputs[1]},
                             .outputs = std::vector<std::span<std::byte>>(results.begin(), results.end())});
    return results;
  }

 private:
  Value any_layer() {
    const Value x = use(between(0, 2) > 0 ? values_.back() : *rc::gen::elementOf(values_));
    switch (between(0, 8)) {
      case 0:
        return graph().relu(x);
      case 1:
        return graph().max_pool(x, {{3, 3}, {1, 1}});
      case 2:
        return graph().average_pool(x, {{3, 3}, {1, 1}});
      case 3:
        return channels(x) < 100 ? graph().concatenate({use(*rc::gen::elementOf(values_)), x}) : pointwise(x);
      case 4:
        return pointwise(graph().relu(x));
      case 5:
      case 6:
        return normalized(pointwise(x));
      default:
        std::vector<Value> alike = values_;
        std::erase_if(alike, [&](Value other) { return channels(other) != channels(x); });
        return graph().add(x, use(*rc::gen::elementOf(alike)));
    }
  }

  // In bf16 a ReLU stands for both. Not every processor can convolve in it, and a fused normalisation rounds
  // less often, which changes what passes a ReLU.
  Value pointwise(Value x) {
    if (is_bf16()) return graph().relu(x);
    sources_.push_back(variable({1, 1, channels(x), *rc::gen::element(5, 19, 64)}));
    return graph().convolution(x, sources_.back(), {1, 1}, graph::Padding::same);
  }
  Value halved(Value x) {
    const auto half = [&](std::int64_t offset) {
      const Value pixels = graph().subsample(x, offset);
      return between(0, 1) == 1 ? pointwise(pixels) : pixels;
    };
    return graph().concatenate({half(0), half(1)});
  }
  Value normalized(Value x) {
    if (is_bf16()) return x;
    const Value scale = variable({channels(x)});
    const Value offset = variable({channels(x)});
    return graph().batch_norm(x, graph().batch_moments(x, graph().type(x).shape[0]), scale, offset, 0.1F);
  }

  Value variable(graph::Shape shape) {
    const std::string name = std::to_string(graph().size());
    return graph().read(program_.variables,
                        program_.variables.add({name, std::move(shape), graph::Uniform{0.5F}}));
  }
  Value use(Value value) { return *used_.insert(value).first; }
  std::int64_t channels(Value value) { return graph().type(value).shape.back(); }
  bool is_bf16() { return graph().type(values_.front()).dtype == graph::DType::bf16; }

  graph::Program program_;
  std::vector<Value> values_;
  std::vector<Value> sources_;
  std::set<Value> used_;
};

RC_GTEST_PROP(Fusion, ChangesNoResult, ()) {
  const graph::DType dtype = between(0, 3) == 0 ? graph::DType::bf16 : graph::DType::f32;
  RandomNetwork network({dtype, {between(2, 5), between(4, 7), between(4, 7), 19}});
  const int threads = *rc::gen::element(1, 3);
  auto fused = network.outputs(threads);
  network.forbid_fusion();
  auto apart = network.outputs(threads);
  for (std::size_t i = 0; i < fused.size(); ++i) {
    RC_ASSERT(are_close(network.graph().type(network.graph().outputs()[i]), fused[i], apart[i],
                        dtype == graph::DType::bf16 ? 1e-2 : 1e-4));
  }
}

}  // namespace
}  // namespace trainfare::backend::cpu
