// Convolutions: oneDNN for any shape, and our own kernels where they do less arithmetic.

#include "engine/backend/cpu/kernels/pooled_filter_gradient.h"
#include "engine/backend/cpu/lower_first_layer.h"
#include "engine/backend/cpu/lower_fourier.h"
#include "engine/backend/cpu/lower_lines.h"
#include "engine/backend/cpu/lower_pointwise.h"
#include "engine/backend/cpu/lower_sparse.h"
#include "engine/backend/cpu/lowering.h"
#include "engine/backend/cpu/parallel.h"
#include "engine/backend/cpu/runtime.h"

namespace trainfare::backend::cpu {
namespace {

using graph::DType;
using graph::Value;
using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
namespace op = graph::op;

// The forward convolution that a pass belongs to.
struct Problem {
  graph::Geometry at;
  std::int64_t out_channels;
  DType dtype;
  bool may_take_own_kernels;

  Problem(const Lowering& lowering, const graph::Window& window, const graph::TensorType& images,
          const graph::TensorType& filter)
      : at(geometry_of(window, images.shape)),
        out_channels(filter.shape[3]),
        dtype(images.dtype),
        may_take_own_kernels(lowering.takes_own_gemms(dtype)) {}

  [[nodiscard]] bool is_for_fourier() const {
    return may_take_own_kernels && suits_fourier(at, out_channels);
  }
  [[nodiscard]] bool is_first_layer() const {
    return may_take_own_kernels && suits_first_layer(at, out_channels);
  }

  // The rest are for fp32 alone.
  [[nodiscard]] bool may_take_float_kernels() const { return may_take_own_kernels && dtype == DType::f32; }
  [[nodiscard]] bool is_pointwise() const {
    return may_take_float_kernels() && at.size.area() == 1 && at.stride.area() == 1;
  }
  [[nodiscard]] bool is_for_lines() const {
    return may_take_float_kernels() && !is_for_fourier() && suits_lines(at, out_channels);
  }
  [[nodiscard]] kernels::sparse::Convolution sparse() const { return {at, out_channels}; }
  [[nodiscard]] bool has_sparse_kernels() const { return may_take_float_kernels() && sparse().has_kernels(); }
  // Wherever they fit, since on small maps oneDNN's filter gradient runs at a tenth of a GEMM's rate.
  [[nodiscard]] bool suits_patches() const {
    constexpr std::int64_t kMostPatchFloats = std::int64_t{64} << 20U;
    return may_take_float_kernels() && !has_sparse_kernels() &&
           at.batch * at.output.area() * at.size.area() * at.channels <= kMostPatchFloats;
  }

  // Channels-last is both the graph's layout for activations and the one that oneDNN's fastest kernels take.
  [[nodiscard]] Layout images() const {
    return {{at.batch, at.channels, at.input.rows, at.input.columns}, onednn_type(dtype), Tag::nhwc};
  }
  [[nodiscard]] Layout outputs() const {
    return {{at.batch, out_channels, at.output.rows, at.output.columns}, onednn_type(dtype), Tag::nhwc};
  }
  [[nodiscard]] Layout filter(DType type, Tag layout) const {
    return {{out_channels, at.channels, at.size.rows, at.size.columns}, onednn_type(type), layout};
  }
  [[nodiscard]] Layout stored_filter() const { return filter(DType::f32, Tag::hwio); }
};

dnnl::memory::dims dims(graph::Extent extent) { return {extent.rows, extent.columns}; }

dnnl::convolution_forward::primitive_desc describe_forward(const Runtime& runtime, const Problem& problem,
                                                           const Epilogue& epilogue = {}) {
  const Layout bias = epilogue.bias.buffer != nullptr
                          ? Layout({problem.out_channels}, onednn_type(DType::f32), Tag::a)
                          : Layout();
  return {runtime.engine(),
          dnnl::prop_kind::forward_training,
          dnnl::algorithm::convolution_direct,
          problem.images(),
          problem.filter(problem.dtype, Tag::any),
          bias,
          problem.outputs(),
          dims(problem.at.stride),
          dims(problem.at.pad_before),
          dims(problem.at.pad_after),
          onednn_attributes(epilogue.has_relu)};
}

// Packs the filter as oneDNN prefers, and runs the forward or the input-gradient pass.
Run direct(Lowering& lowering, Value value, const Problem& problem, const dnnl::primitive_desc& pass,
           std::pair<int, int> source_and_result, const Epilogue& epilogue) {
  Runtime* runtime = &lowering.runtime();
  Primitive pack = make_reorder(*runtime, problem.stored_filter(), pass.weights_desc(0));
  Primitive convolve(pass);
  return [=, source = lowering.operand(value, 0), filter = lowering.operand(value, 1),
          packed = lowering.scratch(static_cast<std::int64_t>(pass.weights_desc(0).get_size())),
          scratch = lowering.scratch(convolve.scratch_bytes())](Step&) mutable {
    pack.run(runtime->stream(), {{DNNL_ARG_FROM, filter.data()}, {DNNL_ARG_TO, packed.data()}});
    convolve.run(runtime->stream(), {{source_and_result.first, source.data()},
                                     {DNNL_ARG_WEIGHTS, packed.data()},
                                     {DNNL_ARG_BIAS, epilogue.bias.data()},
                                     {source_and_result.second, epilogue.result.data()},
                                     {DNNL_ARG_SCRATCHPAD, scratch.data()}});
  };
}

Run direct_filter_gradient(Lowering& lowering, Value value, const Problem& problem) {
  Runtime* runtime = &lowering.runtime();
  const auto forward = describe_forward(*runtime, problem);  // `next_impl` reads it again.
  dnnl::convolution_backward_weights::primitive_desc pass(
      runtime->engine(), dnnl::algorithm::convolution_direct, problem.images(),
      problem.filter(DType::f32, Tag::any), problem.outputs(), dims(problem.at.stride),
      dims(problem.at.pad_before), dims(problem.at.pad_after), forward, onednn_attributes());
  // With a stride and few channels, this kernel overruns its workspace:
  // github.com/uxlfoundation/oneDNN/issues/6035
  if (problem.at.stride.area() > 1 &&
      std::string_view(pass.impl_info_str()).find("1x1") != std::string_view::npos)
    pass.next_impl();
  Primitive convolve(pass);
  Primitive unpack = make_reorder(*runtime, pass.diff_weights_desc(), problem.stored_filter());
  return [=, images = lowering.operand(value, 0), g = lowering.operand(value, 1),
          result = lowering.tensor(value),
          packed = lowering.scratch(static_cast<std::int64_t>(pass.diff_weights_desc().get_size())),
          scratch = lowering.scratch(convolve.scratch_bytes())](Step&) mutable {
    convolve.run(runtime->stream(), {{DNNL_ARG_SRC, images.data()},
                                     {DNNL_ARG_DIFF_DST, g.data()},
                                     {DNNL_ARG_DIFF_WEIGHTS, packed.data()},
                                     {DNNL_ARG_SCRATCHPAD, scratch.data()}});
    unpack.run(runtime->stream(), {{DNNL_ARG_FROM, packed.data()}, {DNNL_ARG_TO, result.data()}});
  };
}

}  // namespace

bool takes_pooled_gradient(const Lowering& lowering, Value consumer, const graph::Geometry& pool) {
  const graph::Node& node = lowering.graph()[consumer];
  const auto* gradient = node.as<op::ConvolutionFilterGradient>();
  if (gradient == nullptr) return node.as<op::BiasGradient>() != nullptr;
  return !lowering.options().takes_general_kernels &&
         kernels::PooledFilterGradient{
             geometry_of(gradient->window, operand_type(lowering, consumer, 0).shape), pool}
             .pays_off();
}

void lower(Lowering& lowering, Value value, const op::Convolution& convolution) {
  const Problem problem(lowering, convolution.window, operand_type(lowering, value, 0),
                        operand_type(lowering, value, 1));
  if (problem.is_pointwise()) return lower_pointwise(lowering, value);
  if (problem.is_for_lines()) return lower_line_convolution(lowering, value, problem.at);
  if (problem.is_for_fourier()) return lower_fourier_convolution(lowering, value, problem.at);
  if (problem.is_first_layer()) return lower_first_layer(lowering, value, problem.at);
  const Epilogue epilogue = lowering.absorb_epilogue(value);
  const Run general =
      direct(lowering, value, problem, describe_forward(lowering.runtime(), problem, epilogue),
             {DNNL_ARG_SRC, DNNL_ARG_DST}, epilogue);
  lowering.emit(problem.has_sparse_kernels()
                    ? or_sparse_convolution(lowering, value, problem.sparse(), epilogue, general)
                    : general);
}

void lower(Lowering& lowering, Value value, const op::ConvolutionInputGradient& gradient) {
  const Problem problem(lowering, gradient.window, lowering.graph().type(value),
                        operand_type(lowering, value, 1));
  if (problem.is_pointwise()) return lower_pointwise_input_gradient(lowering, value);
  if (problem.is_for_lines()) return lower_line_input_gradient(lowering, value, problem.at);
  const dnnl::convolution_backward_data::primitive_desc pass(
      lowering.runtime().engine(), dnnl::algorithm::convolution_direct, problem.images(),
      problem.filter(problem.dtype, Tag::any), problem.outputs(), dims(problem.at.stride),
      dims(problem.at.pad_before), dims(problem.at.pad_after), describe_forward(lowering.runtime(), problem),
      onednn_attributes());
  const Run general = direct(lowering, value, problem, pass, {DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_SRC},
                             {.result = lowering.tensor(value)});
  lowering.emit(problem.has_sparse_kernels()
                    ? or_sparse_input_gradient(lowering, value, problem.sparse(), general)
                    : general);
}

void lower(Lowering& lowering, Value value, const op::ConvolutionFilterGradient& gradient) {
  const Problem problem(lowering, gradient.window, operand_type(lowering, value, 0),
                        lowering.graph().type(value));
  const auto pooled = lowering.pooled_gradients.find(lowering.graph()[value].operands[1]);
  if (pooled != lowering.pooled_gradients.end() &&
      takes_pooled_gradient(lowering, value, pooled->second.pool))
    return lower_pooled_filter_gradient(lowering, value, problem.at, pooled->second);
  if (problem.is_for_lines()) return lower_line_filter_gradient(lowering, value, problem.at);
  if (problem.is_for_fourier()) return lower_fourier_gradients(lowering, value, problem.at);
  if (problem.is_pointwise() || problem.suits_patches())
    return lower_filter_gradient_as_gemm(lowering, value, problem.at);
  const Run general = direct_filter_gradient(lowering, value, problem);
  lowering.emit(problem.has_sparse_kernels()
                    ? or_sparse_filter_gradient(lowering, value, problem.sparse(), general)
                    : general);
}

}  // namespace trainfare::backend::cpu
