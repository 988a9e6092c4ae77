// The operations that move memory more than they multiply: each is one of our own kernels, split over
// threads.

#include <algorithm>

#include "backend/cpu/kernels/augment.h"
#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/kernels/normalization.h"
#include "backend/cpu/parallel.h"

namespace trainfare::backend::cpu {
namespace {

using graph::Value;
namespace op = graph::op;

// Emits a sum of `width` floats. add_up(range of pieces, sums) covers a share that depends on the thread
// count alone, and the shares are added in order, so the result never depends on timing.
template <class AddUp>
void emit_sum(Lowering& lowering, Value value, Pieces pieces, AddUp add_up) {
  ThreadPool* pool = lowering.pool();
  const std::int64_t width = lowering.graph().type(value).elements();
  const std::int64_t tasks = std::clamp<std::int64_t>(pieces.count / pieces.grain(), 1, pool->threads());
  lowering.emit([=, sums = lowering.parts(tasks, width * 4), result = lowering.tensor(value)](Step&) {
    pool->for_each(tasks, [&](std::int64_t task, int) {
      add_up(kernels::share(pieces.count, task, tasks), sums.of<float>(task));
    });
    for (std::int64_t i = 0; i < width; ++i) {
      float total = 0;
      for (std::int64_t task = 0; task < tasks; ++task) total += sums.of<float>(task)[i];
      result.data<float>()[i] = total;
    }
  });
}

RandomKey example_key(RandomKey purpose, const Step& step, std::int64_t example) {
  return purpose.fold(step.number()).fold(step.call->first_example + example);
}

}  // namespace

void lower(Lowering& lowering, Value value, const op::Constant& constant) {
  lowering.emit([constant, result = lowering.tensor(value)](Step&) {
    std::fill_n(result.data<float>(), result.buffer->bytes / 4, constant.value);
  });
}

void lower(Lowering& lowering, Value value, const op::StepScalar& scalar) {
  lowering.emit([scalar, result = lowering.tensor(value)](Step& step) {
    *result.data<float>() = static_cast<float>(scalar.at(step.number()));
  });
}

void lower(Lowering& lowering, Value value, const op::ScalePixels& scale) {
  emit_elementwise(
      lowering, value,
      [scale, bytes = lowering.operand(value, 0), y = lowering.tensor(value)](auto first, auto count) {
        kernels::scale_bytes(bytes.data<std::uint8_t>() + first, scale.factor, y.reals(first), count);
      },
      true);
}

void lower(Lowering& lowering, Value value, const op::AugmentImages& augment) {
  const graph::TensorType& source = operand_type(lowering, value, 0);
  const kernels::Augmentation how{
      {source.shape[1], source.shape[2]}, source.shape[3], augment.crop, augment.distort};
  const std::int64_t source_size = Pieces::examples(source).size;
  const Pieces examples = Pieces::examples(lowering.graph().type(value));
  const RandomKey purpose = RandomKey(lowering.options().seed).fold(augment.purpose);
  emit_parallel(
      lowering, examples,
      [=, bytes = lowering.operand(value, 0), y = lowering.tensor(value)](const Step& step, auto first,
                                                                          auto count, int) {
        for (std::int64_t i = first; i < first + count; ++i) {
          kernels::augment_image(how, bytes.data<std::uint8_t>() + (i * source_size),
                                 example_key(purpose, step, i), y.reals(i * examples.size));
        }
      },
      true);
}

void lower(Lowering& lowering, Value value, const op::BiasAdd& /*add*/) {
  const Pieces pixels = Pieces::pixels(lowering.graph().type(value));
  emit_parallel(lowering, pixels,
                [=, x = lowering.operand(value, 0), bias = lowering.operand(value, 1),
                 y = lowering.tensor(value)](const Step&, auto first, auto count, int) {
                  kernels::bias_add(x.reals(first * pixels.size), bias.data<float>(),
                                    y.reals(first * pixels.size), count, pixels.size);
                });
}

void lower(Lowering& lowering, Value value, const op::BiasGradient& /*gradient*/) {
  Pieces pixels = Pieces::pixels(operand_type(lowering, value, 0));
  Tensor g;
  // Spreading a pool's gradient leaves each channel's sum as it was, so the smaller tensor serves.
  if (const auto pooled = lowering.pooled_gradients.find(lowering.graph()[value].operands[0]);
      pooled != lowering.pooled_gradients.end()) {
    g = lowering.keep(pooled->second.values);
    pixels.count = pooled->second.pool.batch * pooled->second.pool.output.area();
  } else {
    g = lowering.operand(value, 0);
  }
  emit_sum(lowering, value, pixels, [=](kernels::Range range, float* sums) {
    kernels::sum_rows(g.reals(range.begin * pixels.size), sums, range.size(), pixels.size);
  });
}

void lower(Lowering& lowering, Value value, const op::Relu& /*relu*/) {
  emit_elementwise(lowering, value,
                   [x = lowering.operand(value, 0), y = lowering.tensor(value)](auto first, auto count) {
                     kernels::keep_where_positive(x.reals(first), x.reals(first), y.reals(first), count);
                   });
}

void lower(Lowering& lowering, Value value, const op::ReluGradient& /*gradient*/) {
  emit_elementwise(lowering, value,
                   [y = lowering.operand(value, 0), g = lowering.operand(value, 1),
                    result = lowering.tensor(value)](auto first, auto count) {
                     kernels::keep_where_positive(y.reals(first), g.reals(first), result.reals(first), count);
                   });
}

void lower(Lowering& lowering, Value value, const op::LocalResponseNorm& norm) {
  const Pieces pixels = Pieces::pixels(lowering.graph().type(value));
  const kernels::Normalization how{pixels.size, norm.radius, norm.alpha};
  emit_parallel(lowering, pixels,
                [=, x = lowering.operand(value, 0), y = lowering.tensor(value),
                 scratch = lowering.parts(lowering.pool()->threads(), how.scratch_floats() * 4)](
                    const Step&, auto first, auto count, int thread) {
                  kernels::normalize(how, x.reals(first * pixels.size), y.reals(first * pixels.size), count,
                                     scratch.of<float>(thread));
                });
}

void lower(Lowering& lowering, Value value, const op::LocalResponseNormGradient& gradient) {
  const Pieces pixels = Pieces::pixels(lowering.graph().type(value));
  const Value result = lowering.absorb_relu_gradient(value, lowering.graph()[value].operands[0]);
  const kernels::Normalization how{pixels.size, gradient.norm.radius, gradient.norm.alpha, result != value};
  emit_parallel(
      lowering, pixels,
      [=, x = lowering.operand(value, 0), g = lowering.operand(value, 1), y = lowering.tensor(result),
       scratch = lowering.parts(lowering.pool()->threads(), how.scratch_floats() * 4)](
          const Step&, auto first, auto count, int thread) {
        const std::int64_t offset = first * pixels.size;
        kernels::normalize_gradient(how, x.reals(offset), g.reals(offset), y.reals(offset), count,
                                    scratch.of<float>(thread));
      });
}

void lower(Lowering& lowering, Value value, const op::Dropout& dropout) {
  const Pieces examples = Pieces::examples(lowering.graph().type(value));
  const RandomKey purpose = RandomKey(lowering.options().seed).fold(dropout.purpose);
  emit_parallel(lowering, examples,
                [=, keep = dropout.keep, x = lowering.operand(value, 0), y = lowering.tensor(value)](
                    const Step& step, auto first, auto count, int) {
                  for (std::int64_t i = first; i < first + count; ++i) {
                    kernels::dropout(x.reals(i * examples.size), example_key(purpose, step, i), keep,
                                     y.reals(i * examples.size), examples.size);
                  }
                });
}

void lower(Lowering& lowering, Value value, const op::Concatenate& /*concatenate*/) {
  std::vector<std::pair<Tensor, std::int64_t>> parts;
  for (const Value part : lowering.graph()[value].operands)
    parts.emplace_back(lowering.tensor(part), lowering.graph().type(part).shape.back());
  const Pieces pixels = Pieces::pixels(lowering.graph().type(value));
  const Ending ending = lowering.absorb_relu(value);
  emit_parallel(lowering, pixels, [=](const Step&, auto first, auto count, int) {
    kernels::Reals to = ending.result.reals(first * pixels.size);
    for (const auto& [part, width] : parts) {
      kernels::copy_rows({part.reals(first * width), width}, {to, pixels.size}, count, width,
                         ending.has_relu);
      to = to + width;
    }
  });
}

void lower(Lowering& lowering, Value value, const op::Slice& slice) {
  const Pieces pixels = Pieces::pixels(lowering.graph().type(value));
  emit_parallel(lowering, pixels,
                [=, stride = operand_type(lowering, value, 0).shape.back(), x = lowering.operand(value, 0),
                 y = lowering.tensor(value)](const Step&, auto first, auto count, int) {
                  kernels::copy_rows({x.reals((first * stride) + slice.first), stride},
                                     {y.reals(first * pixels.size), pixels.size}, count, pixels.size, false);
                });
}

void lower(Lowering& lowering, Value value, const op::Add& /*add*/) {
  emit_elementwise(
      lowering, value,
      [a = lowering.operand(value, 0), b = lowering.operand(value, 1), y = lowering.tensor(value)](
          auto first, auto count) { kernels::add(a.reals(first), b.reals(first), y.reals(first), count); });
}

void lower(Lowering& lowering, Value value, const op::L2Penalty& penalty) {
  emit_sum(lowering, value, Pieces::elements(operand_type(lowering, value, 0)),
           [penalty, weights = lowering.operand(value, 0)](kernels::Range range, float* sum) {
             *sum = penalty.strength / 2 *
                    kernels::sum_of_squares(weights.data<float>() + range.begin, range.size());
           });
}

void lower(Lowering& lowering, Value value, const op::L2PenaltyGradient& gradient) {
  emit_elementwise(lowering, value,
                   [gradient, weights = lowering.operand(value, 0), g = lowering.operand(value, 1),
                    y = lowering.tensor(value)](auto first, auto count) {
                     kernels::scale(weights.data<float>() + first, gradient.strength * *g.data<float>(),
                                    y.reals(first), count);
                   });
}

}  // namespace trainfare::backend::cpu
