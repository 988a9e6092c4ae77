#include "engine/backend/cpu/lower_sparse.h"

#include "engine/backend/cpu/kernels/elementwise.h"

namespace trainfare::backend::cpu {
namespace {

using graph::Value;
namespace op = graph::op;
namespace sparse = kernels::sparse;

// A sparse kernel loads a vector for each multiply-add, and so has about half a general one's rate.
constexpr double kMostNonzeroShare = 0.35;

Value operand_of(const Lowering& lowering, Value value, std::size_t index) {
  return lowering.graph()[value].operands[index];
}

Run either(Tensor sampled, Run if_sparse, Run general) {
  return [sampled, if_sparse = std::move(if_sparse), general = std::move(general)](Step& step) {
    (sampled_share(sampled) < kMostNonzeroShare ? if_sparse : general)(step);
  };
}

// `to` is `columns` x `rows`. It gets the sum of `count` matrices.
void transpose_sum(ThreadPool& pool, Parts from, std::int64_t count, std::int64_t rows, std::int64_t columns,
                   float* to) {
  pool.for_ranges(columns, std::max<std::int64_t>(16, kElementsPerTask / rows),
                  [&](auto begin, auto end, int) {
                    for (std::int64_t part = 0; part < count; ++part)
                      kernels::transpose(from.of<float>(part), rows, columns, {begin, end}, to, part > 0);
                  });
}

}  // namespace

bool may_be_sparse(const graph::Graph& graph, Value value) {
  const graph::Node& node = graph[value];
  if (node.as<op::Subsample>() != nullptr) return may_be_sparse(graph, node.operands[0]);
  return node.as<op::Relu>() || node.as<op::ReluGradient>() || node.as<op::ScalePixels>();
}

double sampled_share(const Tensor& tensor, std::int64_t period) {
  constexpr std::int64_t kSamples = 256;
  constexpr std::int64_t kScatter = 2'654'435'761;  // A prime, so that no channel or row is favoured.
  const float* x = tensor.data<float>();
  const std::int64_t count = (tensor.buffer->bytes / 4) - period;
  std::int64_t different = 0;
  for (std::int64_t sample = 0; sample < kSamples; ++sample) {
    const std::int64_t i = period + (sample * kScatter % count);
    different += x[i] != (period > 0 ? x[i % period] : 0) ? 1 : 0;
  }
  return static_cast<double>(different) / kSamples;
}

Run or_sparse_convolution(Lowering& lowering, Value value, const sparse::Convolution& shape,
                          const Epilogue& epilogue, Run general) {
  if (!may_be_sparse(lowering.graph(), operand_of(lowering, value, 0))) return general;
  ThreadPool* pool = lowering.pool();
  return [=, images = lowering.operand(value, 0), filter = lowering.operand(value, 1),
          first_sums = lowering.scratch(shape.output_floats() * 4),
          scratch = lowering.parts(pool->threads(), shape.scratch_bytes())](Step& step) {
    // Frames of one game are mostly alike. The first is convolved whole, and the others by how they differ
    // from it.
    const double nonzero = sampled_share(images);
    const double changed = shape.at.batch > 1 ? sampled_share(images, shape.image_floats()) : 1;
    if (std::min(nonzero, changed) >= kMostNonzeroShare) return general(step);
    const float* reference =
        changed + (nonzero / static_cast<double>(shape.at.batch)) < nonzero ? images.data<float>() : nullptr;
    sparse::Sums sums{.start = epilogue.bias.data<float>(), .result = first_sums.data<float>()};
    if (reference != nullptr) {
      sparse::convolve(shape, reference, nullptr, filter.data<float>(), sums, scratch.of(0));
      sums = {.start = sums.result, .start_stride = shape.out_channels};
    }
    pool->for_each(shape.at.batch, [&](std::int64_t i, int thread) {
      sparse::convolve(shape, images.data<float>() + (i * shape.image_floats()), reference,
                       filter.data<float>(),
                       {sums.start, sums.start_stride, epilogue.has_relu,
                        epilogue.result.data<float>() + (i * shape.output_floats())},
                       scratch.of(thread));
    });
  };
}

Run or_sparse_input_gradient(Lowering& lowering, Value value, const sparse::Convolution& shape, Run general) {
  if (!may_be_sparse(lowering.graph(), operand_of(lowering, value, 0))) return general;
  ThreadPool* pool = lowering.pool();
  const Tensor g = lowering.operand(value, 0);
  return either(
      g,
      [=, filter = lowering.operand(value, 1), result = lowering.tensor(value),
       turned = lowering.scratch(shape.patch_floats() * shape.out_channels * 4),
       scratch = lowering.parts(pool->threads(), shape.scratch_bytes())](Step&) {
        transpose_sum(*pool, {filter}, 1, shape.patch_floats(), shape.out_channels, turned.data<float>());
        pool->for_each(shape.at.batch, [&](std::int64_t i, int thread) {
          sparse::input_gradient(shape, g.data<float>() + (i * shape.output_floats()), turned.data<float>(),
                                 result.data<float>() + (i * shape.image_floats()), scratch.of(thread));
        });
      },
      std::move(general));
}

Run or_sparse_filter_gradient(Lowering& lowering, Value value, const sparse::Convolution& shape,
                              Run general) {
  if (!may_be_sparse(lowering.graph(), operand_of(lowering, value, 1))) return general;
  ThreadPool* pool = lowering.pool();
  const Tensor g = lowering.operand(value, 1);
  const std::int64_t tasks = std::min<std::int64_t>(pool->threads(), shape.at.batch);
  return either(
      g,
      [=, images = lowering.operand(value, 0), result = lowering.tensor(value),
       sums = lowering.parts(tasks, shape.patch_floats() * shape.out_channels * 4),
       scratch = lowering.parts(pool->threads(), shape.scratch_bytes())](Step&) {
        pool->for_each(tasks, [&](std::int64_t task, int thread) {
          sparse::filter_gradient(shape, images.data<float>(), g.data<float>(),
                                  kernels::share(shape.at.batch, task, tasks), sums.of<float>(task),
                                  scratch.of(thread));
        });
        transpose_sum(*pool, sums, tasks, shape.out_channels, shape.patch_floats(), result.data<float>());
      },
      std::move(general));
}

}  // namespace trainfare::backend::cpu
