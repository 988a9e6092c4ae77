// Our own GEMMs against oneDNN's, on random shapes.

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <array>
#include <functional>

#include "engine/backend/backend.h"
#include "engine/graph/gradients.h"
#include "support/no_exchange.h"
#include "support/random_tensors.h"

namespace trainfare::backend::cpu {
namespace {

// Activations of this type go through `layer`, with weights of this shape.
struct Trial {
  graph::TensorType x;
  graph::Shape weights;
  std::function<graph::Value(graph::Graph&, graph::Value x, graph::Value weights)> layer;
  float least_input = *rc::gen::element(-1.0F, -9.0F);  // Inputs reach up to 1, and then pass a ReLU.
  int threads = *rc::gen::element(1, 3);
};

bool has_native_bf16() {
  static const bool has_it = open_backend({.threads = 1})->describe().has_native_bf16;
  return has_it;
}

graph::DType any_precision() {
  return has_native_bf16() && between(0, 2) == 0 ? graph::DType::bf16 : graph::DType::f32;
}

// The result and both gradients.
void expect_agreement(const Trial& trial) {
  graph::Program program;
  graph::Graph& graph = program.entries["both ways"];
  const graph::Value x = graph.input(trial.x);
  const graph::Value weights =
      graph.read(program.variables, program.variables.add({"w", trial.weights, graph::Uniform{0.5F}}));
  const graph::Value y = trial.layer(graph, graph.relu(x), weights);
  std::vector<graph::Value> results = gradients(graph, y, graph.input(graph.type(y)), {x, weights});
  results.push_back(y);
  for (const graph::Value result : results) graph.add_output(result);

  const std::array inputs{random_tensor(trial.x, trial.least_input), random_tensor(graph.type(y), -1)};
  std::array<std::array<std::vector<std::byte>, 3>, 2> outputs;
  for (const bool is_reference : {false, true}) {
    const auto backend = open_backend({.threads = trial.threads});
    const auto executable = backend->compile(program, {.takes_general_kernels = is_reference});
    initialize(*executable, program.variables, 1);
    auto& own = outputs.at(is_reference ? 1 : 0);
    for (std::size_t i = 0; i < own.size(); ++i) own.at(i).resize(graph.type(results[i]).bytes());
    executable->run("both ways", {.inputs = std::array<std::span<const std::byte>, 2>{inputs[0], inputs[1]},
                                  .outputs = std::array<std::span<std::byte>, 3>{own[0], own[1], own[2]}});
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    RC_ASSERT(are_close(graph.type(results[i]), outputs[0].at(i), outputs[1].at(i),
                        trial.x.dtype == graph::DType::bf16 ? 1e-2 : 1e-5));
  }
}

void expect_convolutions_agree(const graph::Shape& images, graph::Extent size, graph::Extent stride,
                               bool may_pool) {
  const graph::Padding padding = *rc::gen::element(graph::Padding::same, graph::Padding::valid);
  const graph::DType dtype = any_precision();
  // In bf16, rounding would decide among a pool's near-ties.
  const bool pools = may_pool && dtype == graph::DType::f32 && between(0, 1) == 1;
  const graph::Window pool{{between(2, 3), between(2, 3)}, {2, 2}};
  expect_agreement({.x = {dtype, images},
                    .weights = {size.rows, size.columns, images[3], 16 * between(1, 3)},
                    .layer = [=](graph::Graph& graph, graph::Value x, graph::Value filter) {
                      const graph::Value y = graph.convolution(x, filter, stride, padding);
                      return pools ? graph.max_pool(y, pool) : y;
                    }});
}

RC_GTEST_PROP(OwnKernels, ConvolveByFourierTransforms, ()) {
  expect_convolutions_agree({between(4, 10), between(11, 19), between(11, 19), 16 * between(1, 2)},
                            {between(4, 7), between(4, 7)}, {1, 1}, false);
}

RC_GTEST_PROP(OwnKernels, ConvolveAlongOneAxis, ()) {
  const std::int64_t taps = between(5, 9);
  expect_convolutions_agree({between(3, 6), between(9, 13), between(9, 13), between(40, 70)},
                            *rc::gen::element(graph::Extent{1, taps}, graph::Extent{taps, 1}), {1, 1}, true);
}

RC_GTEST_PROP(OwnKernels, ConvolveFewChannels, ()) {
  expect_convolutions_agree({between(1, 5), between(6, 20), between(6, 20), between(1, 5)},
                            {between(1, 6), between(1, 6)}, {between(1, 3), between(1, 3)}, true);
}

RC_GTEST_PROP(OwnKernels, ConvolveEveryOtherPixel, ()) {
  expect_convolutions_agree({between(1, 3), between(6, 20), between(6, 20), between(1, 20)}, {1, 1},
                            {between(1, 2), 2}, false);
}

RC_GTEST_PROP(OwnKernels, ConvolveSmallWindows, ()) {
  expect_convolutions_agree({between(1, 4), between(3, 9), between(3, 9), 16 * between(1, 3)},
                            {between(1, 3), between(1, 3)}, {between(1, 2), between(1, 2)}, false);
}

// Any count of channels, and enough of them or of pixels for several tiles. The sum joins the GEMM.
RC_GTEST_PROP(OwnKernels, ConvolvePixelByPixel, ()) {
  const bool is_wide = between(0, 1) == 1;
  const std::int64_t inputs = between(1, is_wide ? 450 : 70);
  const bool has_shortcut = between(0, 1) == 1;
  expect_agreement(
      {.x = {graph::DType::f32, {between(1, 3), between(1, is_wide ? 3 : 20), between(9, 20), inputs}},
       .weights = {1, 1, inputs, has_shortcut ? inputs : between(1, is_wide ? 300 : 70)},
       .layer = [=](graph::Graph& graph, graph::Value x, graph::Value filter) {
         const graph::Value y = graph.convolution(x, filter, {1, 1}, graph::Padding::same);
         return has_shortcut ? graph.add(y, x) : y;
       }});
}

RC_GTEST_PROP(OwnKernels, MultiplyDenseLayers, ()) {
  const std::int64_t inputs = 16 * between(1, 20);
  expect_agreement({.x = {any_precision(), {between(1, *rc::gen::element(3, 60, 140)), inputs}},
                    .weights = {inputs, 16 * between(1, 14)},
                    .layer = [](graph::Graph& graph, graph::Value x, graph::Value weights) {
                      return graph.dense(x, weights);
                    }});
}

// The input's gradient may be made in the same pass, and must come from the weights as they were.
RC_GTEST_PROP(OwnKernels, ApplyADenseGradientAsItIsMade, ()) {
  const graph::TensorType x{*rc::gen::element(graph::DType::f32, graph::DType::bf16),
                            {between(1, *rc::gen::element(3, 60, 140)), 16 * between(1, 20)}};
  graph::Program program;
  graph::Graph& graph = program.entries["step"];
  const graph::VariableId id =
      program.variables.add({"w", {x.shape[1], 16 * between(1, 14)}, graph::Uniform{0.1F}});
  const graph::Value weights = graph.read(program.variables, id);
  const graph::Value input = graph.input(x);
  const graph::Value y = graph.dense(input, weights);
  const bool has_input_gradient = between(0, 2) > 0;
  const std::vector<graph::Value> found =
      gradients(graph, y, graph.relu(graph.input(graph.type(y))), {weights, input});
  graph.add_update({.parameter = id, .gradient = found[0], .rate = graph.constant(1)});
  graph.add_output(has_input_gradient ? found[1] : graph.relu(input));

  const std::array inputs{random_tensor(x, -1), random_tensor(graph.type(y), *rc::gen::element(0.0F, -4.0F))};
  const int threads = *rc::gen::element(1, 3);
  // Where oneDNN cannot be the reference, our own separate passes are.
  NoExchange exchange;
  const CompileOptions for_reference = x.dtype == graph::DType::f32 || has_native_bf16()
                                           ? CompileOptions{.takes_general_kernels = true}
                                           : CompileOptions{.exchange = &exchange};
  const auto after_step = [&](bool is_reference) {
    const auto backend = open_backend({.threads = threads});
    const auto executable = backend->compile(program, is_reference ? for_reference : CompileOptions{});
    initialize(*executable, program.variables, 1);
    std::array<std::vector<std::byte>, 2> results{std::vector<std::byte>(x.bytes())};
    executable->run("step", {.inputs = std::array<std::span<const std::byte>, 2>{inputs[0], inputs[1]},
                             .outputs = std::array<std::span<std::byte>, 1>{results[0]}});
    executable->read(id, [&](std::span<const float> stored) {
      results[1].assign(std::as_bytes(stored).begin(), std::as_bytes(stored).end());
    });
    return results;
  };
  auto own = after_step(false);
  auto reference = after_step(true);
  RC_ASSERT(are_close(x, own[0], reference[0], x.dtype == graph::DType::bf16 ? 1e-2 : 1e-5));
  RC_ASSERT(are_close(graph.type(weights), own[1], reference[1], 1e-5));
}

}  // namespace
}  // namespace trainfare::backend::cpu
