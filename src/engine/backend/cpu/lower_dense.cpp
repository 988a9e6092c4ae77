// Dense layers: our own kernels where widths are whole vectors, and otherwise oneDNN. Weights stay in the
// graph's layout: they change every step and are read in both directions, so a packed copy would cost more
// than it saves.

#include <numeric>

#include "engine/backend/cpu/kernels/dense.h"
#include "engine/backend/cpu/kernels/elementwise.h"
#include "engine/backend/cpu/lower_update.h"
#include "engine/backend/cpu/lowering.h"
#include "engine/backend/cpu/parallel.h"
#include "engine/backend/cpu/runtime.h"
#include "engine/graph/step_trace.h"

namespace trainfare::backend::cpu {
namespace {

using graph::DType;
using graph::Value;
using Layout = dnnl::memory::desc;
namespace op = graph::op;

namespace dense = kernels::dense;
using kernels::Word;

Layout matrix(std::int64_t rows, std::int64_t columns, DType dtype) {
  return {{rows, columns}, onednn_type(dtype), {columns, 1}};
}

// The transpose of a matrix whose rows are `stride` apart.
Layout transposed(std::int64_t rows, std::int64_t columns, DType dtype, std::int64_t stride) {
  return {{rows, columns}, onednn_type(dtype), {1, stride}};
}

dense::Layer layer_of(const graph::TensorType& activations, const graph::TensorType& weights) {
  return {activations.dtype, activations.shape[0], weights.shape[0], weights.shape[1]};
}

// The layer that one of its three GEMMs belongs to, if our kernels take it.
std::optional<dense::Layer> own_layer(const Lowering& lowering, const graph::TensorType& activations,
                                      const graph::TensorType& weights) {
  const dense::Layer layer = layer_of(activations, weights);
  return layer.has_kernels() && lowering.takes_own_gemms(layer.dtype) ? std::optional(layer) : std::nullopt;
}

// A GEMM's weights, in the precision of its activations.
auto weights_of(Lowering& lowering, Value value) {
  const graph::Node& node = lowering.graph()[value];
  StoredVariable* weights = lowering.stored(lowering.graph()[node.operands[1]].as<op::Read>()->variable);
  if (node.type.dtype == DType::bf16) weights->keep_rounded_copy();
  return [weights, dtype = node.type.dtype] {
    return kernels::Reals{dtype, dtype == DType::bf16 ? weights->rounded_copy() : weights->buffer()->data};
  };
}

void finish_sums(ThreadPool& pool, const Parts& sums, std::int64_t batch, std::int64_t width,
                 const Epilogue& epilogue) {
  pool.for_ranges(batch, Pieces{batch, width}.grain(), [&](std::int64_t begin, std::int64_t end, int) {
    const std::int64_t count = (end - begin) * width;
    float* total = sums.add_up({begin * width, end * width}) + (begin * width);
    const kernels::Reals reals = kernels::reals_at(total);
    if (epilogue.bias.buffer != nullptr)
      kernels::bias_add(reals, epilogue.bias.data<float>(), reals, end - begin, width);
    if (epilogue.has_relu) kernels::keep_where_positive(reals, reals, reals, count);
    kernels::scale(total, 1, epilogue.result.reals(begin * width), count);
  });
}

Run own_gemm(Lowering& lowering, Value value, const dense::Layer& layer, const Epilogue& epilogue) {
  ThreadPool* pool = lowering.pool();
  const std::int64_t blocks = kernels::divide_up(layer.batch, dense::Layer::kExamplesAtOnce);
  // Threads that the batch cannot occupy share the depth, each with a sum of its own.
  const std::int64_t shares =
      std::min(kernels::divide_up(pool->threads(), blocks), kernels::divide_up(layer.inputs, 128));
  const std::int64_t size = layer.batch * layer.outputs;
  return [=, x = lowering.operand(value, 0), weights_now = weights_of(lowering, value),
          sums = lowering.parts(shares, size * 4),
          scratch = lowering.parts(pool->threads(), layer.scratch_words() * 4)](Step&) {
    const kernels::Reals weights = weights_now();
    pool->for_each(blocks * shares, [&](std::int64_t task, int thread) {
      const kernels::Range sixteens = kernels::share(layer.inputs / 16, task % shares, shares);
      dense::forward_gemm(layer, x.reals(), weights, kernels::share(layer.batch, task / shares, blocks),
                          {16 * sixteens.begin, 16 * sixteens.end}, sums.of<float>(task % shares),
                          scratch.of<Word>(thread));
    });
    finish_sums(*pool, sums, layer.batch, layer.outputs, epilogue);
  };
}

Run own_input_gradient(Lowering& lowering, Value value, const dense::Layer& layer) {
  ThreadPool* pool = lowering.pool();
  return [=, g = lowering.operand(value, 0), weights_now = weights_of(lowering, value),
          result = lowering.tensor(value),
          scratch = lowering.parts(pool->threads(), layer.scratch_words() * 4)](Step&) {
    const kernels::Reals weights = weights_now();
    pool->for_ranges(layer.inputs, kernels::kPanelColumns, [&](auto begin, auto end, int thread) {
      dense::input_gradient(layer, g.reals(), weights, {begin, end}, result.reals(),
                            scratch.of<Word>(thread));
    });
  };
}

// The result is given where to go at each step. With `input_gradient`, it makes that in the same pass.
auto own_weight_gradient(Lowering& lowering, Value value, const dense::Layer& layer,
                         std::optional<Value> input_gradient = std::nullopt) {
  ThreadPool* pool = lowering.pool();
  const auto weights_now =
      input_gradient ? std::optional(weights_of(lowering, *input_gradient)) : std::nullopt;
  return [=, x = lowering.operand(value, 0), g = lowering.operand(value, 1),
          of_input = input_gradient ? lowering.tensor(*input_gradient) : Tensor{},
          packed = lowering.scratch(layer.packed_gradient_words() * 4),
          scratch = lowering.parts(pool->threads(), layer.scratch_words() * 4),
          input_scratch = lowering.parts(input_gradient ? pool->threads() : 0, layer.scratch_words() * 4)](
             dense::Destination destination) {
    pool->for_ranges(layer.outputs, kernels::kPanelColumns, [&](auto begin, auto end, int) {
      dense::pack_output_gradient(layer, g.reals(), {begin, end}, packed.data<Word>());
    });
    const kernels::Reals weights = weights_now ? (*weights_now)() : kernels::Reals{};
    pool->for_ranges(layer.inputs, kernels::kPanelColumns, [&](auto begin, auto end, std::int64_t thread) {
      const auto take = [&](kernels::Range inputs) {
        dense::weight_gradient(layer, x.reals(), packed.data<Word>(), inputs, destination,
                               scratch.of<Word>(thread));
      };
      if (!weights_now) return take({begin, end});
      dense::input_gradient(layer, g.reals(), weights, {begin, end}, of_input.reals(),
                            input_scratch.of<Word>(thread), take);
    });
  };
}

// result = epilogue(x * weights), or with the weights transposed.
Run general_gemm(Lowering& lowering, Value value, const Epilogue& epilogue, bool transposes_weights) {
  const graph::Node& node = lowering.graph()[value];
  const DType dtype = node.type.dtype;
  const std::int64_t batch = node.type.shape[0];
  const std::int64_t width = node.type.shape[1];
  const std::int64_t depth = lowering.graph().type(node.operands[0]).shape[1];

  Runtime* runtime = &lowering.runtime();
  Primitive gemm(dnnl::matmul::primitive_desc(
      runtime->engine(), matrix(batch, depth, dtype),
      transposes_weights ? transposed(depth, width, dtype, depth) : matrix(depth, width, dtype),
      epilogue.bias.buffer != nullptr ? matrix(1, width, DType::f32) : Layout(), matrix(batch, width, dtype),
      onednn_attributes(epilogue.has_relu)));
  return [=, x = lowering.operand(value, 0), weights = weights_of(lowering, value),
          scratch = lowering.scratch(gemm.scratch_bytes())](Step&) mutable {
    gemm.run(runtime->stream(), {{DNNL_ARG_SRC, x.data()},
                                 {DNNL_ARG_WEIGHTS, weights().data},
                                 {DNNL_ARG_BIAS, epilogue.bias.data()},
                                 {DNNL_ARG_DST, epilogue.result.data()},
                                 {DNNL_ARG_SCRATCHPAD, scratch.data()}});
  };
}

Run general_weight_gradient(Lowering& lowering, Value value) {
  const graph::TensorType& x = operand_type(lowering, value, 0);
  const std::int64_t outputs = lowering.graph().type(value).shape[1];
  Runtime* runtime = &lowering.runtime();
  Primitive gemm(dnnl::matmul::primitive_desc(
      runtime->engine(), transposed(x.shape[1], x.shape[0], x.dtype, x.shape[1]),
      matrix(x.shape[0], outputs, x.dtype), matrix(x.shape[1], outputs, DType::f32), onednn_attributes()));
  return [=, source = lowering.operand(value, 0), g = lowering.operand(value, 1),
          result = lowering.tensor(value), scratch = lowering.scratch(gemm.scratch_bytes())](Step&) mutable {
    gemm.run(runtime->stream(), {{DNNL_ARG_SRC, source.data()},
                                 {DNNL_ARG_WEIGHTS, g.data()},
                                 {DNNL_ARG_DST, result.data()},
                                 {DNNL_ARG_SCRATCHPAD, scratch.data()}});
  };
}

Run own_update(Lowering& lowering, Value gradient, std::optional<Value> input_gradient,
               const dense::Layer& layer, UpdateSource source) {
  return [run = own_weight_gradient(lowering, gradient, layer, input_gradient),
          source = std::move(source)](Step&) {
    const kernels::Update update = source();
    run({.update = &update});
  };
}

// oneDNN makes a few rows of the gradient at a time, and each thread applies its own while they are in cache.
Run general_update(Lowering& lowering, Value gradient, const dense::Layer& layer, UpdateSource source) {
  constexpr std::int64_t kMostRows = 64;  // Fewer do not repay a call, and more crowd the second-level cache.
  const std::int64_t rows = std::gcd(layer.inputs, kMostRows);
  const std::int64_t count = rows * layer.outputs;
  Runtime* runtime = &lowering.runtime();
  Runtime::describe_for_one_task();
  const dnnl::matmul::primitive_desc pass(
      runtime->engine(), transposed(rows, layer.batch, layer.dtype, layer.inputs),
      Layout({layer.batch, layer.outputs}, onednn_type(layer.dtype), dnnl::memory::format_tag::any),
      matrix(rows, layer.outputs, DType::f32), onednn_attributes());
  runtime->describe_for_pool();
  Primitive pack =
      make_reorder(*runtime, matrix(layer.batch, layer.outputs, layer.dtype), pass.weights_desc());
  const int threads = runtime->pool().threads();
  std::vector gemms(threads, Primitive(pass));
  std::vector<dnnl::stream> streams(threads);
  std::ranges::generate(streams, [&] { return runtime->new_stream(); });

  return [=, source = std::move(source), x = lowering.operand(gradient, 0), g = lowering.operand(gradient, 1),
          packed_gradient = lowering.scratch(static_cast<std::int64_t>(pass.weights_desc().get_size())),
          tiles = lowering.parts(threads, count * 4),
          scratch = lowering.parts(threads, gemms.front().scratch_bytes())](Step&) mutable {
    const kernels::Update update = source();
    pack.run(runtime->stream(), {{DNNL_ARG_FROM, g.data()}, {DNNL_ARG_TO, packed_gradient.data()}});
    runtime->pool().for_ranges(layer.inputs, rows, [&](std::int64_t begin, std::int64_t end, int thread) {
      for (std::int64_t row = begin; row < end; row += rows) {
        gemms[thread].run(streams[thread], {{DNNL_ARG_SRC, x.reals(row).data},
                                            {DNNL_ARG_WEIGHTS, packed_gradient.data()},
                                            {DNNL_ARG_DST, tiles.of(thread)},
                                            {DNNL_ARG_SCRATCHPAD, scratch.of(thread)}});
        kernels::apply_update(update, tiles.of<float>(thread), row * layer.outputs, count);
      }
    });
  };
}

}  // namespace

void lower(Lowering& lowering, Value value, const op::Dense& /*dense*/) {
  const Epilogue epilogue = lowering.absorb_epilogue(value);
  const auto layer = own_layer(lowering, lowering.graph().type(value), operand_type(lowering, value, 1));
  lowering.emit(layer ? own_gemm(lowering, value, *layer, epilogue)
                      : general_gemm(lowering, value, epilogue, false));
}

void lower(Lowering& lowering, Value value, const op::DenseInputGradient& /*gradient*/) {
  const auto layer = own_layer(lowering, lowering.graph().type(value), operand_type(lowering, value, 1));
  lowering.emit(layer ? own_input_gradient(lowering, value, *layer)
                      : general_gemm(lowering, value, {.result = lowering.tensor(value)}, true));
}

void lower(Lowering& lowering, Value value, const op::DenseWeightGradient& /*gradient*/) {
  const auto layer = own_layer(lowering, operand_type(lowering, value, 0), lowering.graph().type(value));
  if (!layer) return lowering.emit(general_weight_gradient(lowering, value));
  lowering.emit([run = own_weight_gradient(lowering, value, *layer), result = lowering.tensor(value)](Step&) {
    run({.result = result.data<float>()});
  });
}

bool takes_dense_update(const Lowering& lowering, Value gradient) {
  return lowering.graph()[gradient].as<op::DenseWeightGradient>() != nullptr &&
         !lowering.options().takes_general_kernels &&
         layer_of(operand_type(lowering, gradient, 0), lowering.graph().type(gradient)).has_kernels();
}

bool takes_both_dense_gradients(const Lowering& lowering, Value gradient, Value input_gradient) {
  const graph::Graph& graph = lowering.graph();
  if (graph[input_gradient].as<op::DenseInputGradient>() == nullptr) return false;
  const auto layer = own_layer(lowering, operand_type(lowering, gradient, 0), graph.type(gradient));
  return layer && layer->batch <= dense::Layer::kExamplesAtOnce &&
         graph[input_gradient].operands[0] == graph[gradient].operands[1] &&
         graph[gradient].operands[0] < input_gradient;
}

void lower_dense_update(Lowering& lowering, Value gradient, std::optional<Value> input_gradient,
                        std::string name, UpdateSource source) {
  const dense::Layer layer = layer_of(operand_type(lowering, gradient, 0), lowering.graph().type(gradient));
  lowering.emit_named(std::move(name), input_gradient ? "both gradients + update" : "gradient + update",
                      lowering.takes_own_gemms(layer.dtype)
                          ? own_update(lowering, gradient, input_gradient, layer, std::move(source))
                          : general_update(lowering, gradient, layer, std::move(source)),
                      (input_gradient ? 2 : 1) * flops_of(lowering.graph(), lowering.graph()[gradient]));
}

}  // namespace trainfare::backend::cpu
