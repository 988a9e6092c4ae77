// The operations that move memory more than they multiply: each is one of our own kernels, split over
// threads.

#include <algorithm>

#include "engine/backend/cpu/kernels/augment.h"
#include "engine/backend/cpu/kernels/elementwise.h"
#include "engine/backend/cpu/kernels/normalization.h"
#include "engine/backend/cpu/parallel.h"
#include "engine/backend/cpu/pipeline.h"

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
    sums.clear();
    pool->for_each(tasks, [&](std::int64_t task, int) {
      add_up(kernels::share(pieces.count, task, tasks), sums.of<float>(task));
    });
    std::copy_n(sums.add_up(), width, result.data<float>());
  });
}

// Or its gradient, if `output_gradient` is given.
void emit_normalization(Lowering& lowering, Value value, Value result, kernels::Normalization how,
                        std::optional<Value> output_gradient) {
  const graph::TensorType& type = lowering.graph().type(value);
  how.channels = type.shape.back();
  const auto each = [&](Value of) { return lowering.by_example(lowering.tensor(of), type.shape[0]); };
  const Parts scratch = lowering.parts(lowering.pool()->threads(), how.scratch_floats() * 4);
  lowering.emit({.batch = type.shape[0],
                 .before = [scratch](Step&) { scratch.clear(); },
                 .each_example =
                     [=, pixels = Pieces::examples(type).size / how.channels,
                      x = each(lowering.graph()[value].operands[0]),
                      g = output_gradient ? each(*output_gradient) : ByExample{},
                      y = each(result)](const Example& example) {
                       if (output_gradient) {
                         kernels::normalize_gradient(how, x.of(example), g.of(example), y.of(example), pixels,
                                                     scratch.of<float>(example.thread));
                       } else {
                         kernels::normalize(how, x.of(example), y.of(example), pixels,
                                            scratch.of<float>(example.thread));
                       }
                     }});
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
  const std::int64_t batch = source.shape[0];
  lowering.emit({.batch = batch,
                 .each_example =
                     [how, purpose = RandomKey(lowering.options().seed).fold(augment.purpose),
                      bytes = lowering.by_example(lowering.operand(value, 0), batch),
                      y = lowering.by_example(lowering.tensor(value), batch)](const Example& example) {
                       kernels::augment_image(how, bytes.bytes_of(example),
                                              example_key(purpose, *example.step, example.index),
                                              y.of(example));
                     }},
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
  const graph::TensorType& type = operand_type(lowering, value, 0);
  const std::int64_t width = type.shape.back();
  if (type.shape.size() < 4) {
    emit_sum(lowering, value, Pieces::pixels(type),
             [=, g = lowering.operand(value, 0)](kernels::Range range, float* sums) {
               kernels::add_rows(g.reals(range.begin * width), sums, range.size(), width);
             });
    return;
  }
  // Spreading a pool's gradient leaves each channel's sum as it was, so the smaller tensor serves.
  const auto pooled = lowering.pooled_gradients.find(lowering.graph()[value].operands[0]);
  const ByExample g = lowering.by_example(
      pooled != lowering.pooled_gradients.end() ? pooled->second.values : lowering.operand(value, 0),
      type.shape[0]);
  const Parts sums = lowering.parts(pipeline_tasks(type.shape[0], *lowering.pool()), width * 4);
  lowering.emit({.batch = type.shape[0],
                 .before = [sums](Step&) { sums.clear(); },
                 .each_example =
                     [=](const Example& example) {
                       kernels::add_rows(g.of(example), sums.of<float>(example.task),
                                         g.bytes_each / bytes_per_element(g.whole.dtype) / width, width);
                     },
                 .after = [=, result = lowering.tensor(value)](
                              Step&) { std::copy_n(sums.add_up(), width, result.data<float>()); }});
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
  emit_normalization(lowering, value, value, {.radius = norm.radius, .alpha = norm.alpha}, std::nullopt);
}

void lower(Lowering& lowering, Value value, const op::LocalResponseNormGradient& gradient) {
  const std::vector<Value>& operands = lowering.graph()[value].operands;
  const Value result = lowering.absorb_relu_gradient(value, operands[0]);
  emit_normalization(
      lowering, value, result,
      {.radius = gradient.norm.radius, .alpha = gradient.norm.alpha, .follows_relu = result != value},
      operands[1]);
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
  struct Part {
    Tensor source;
    std::int64_t channels;
    Destination to;
  };
  const Pieces pixels = Pieces::pixels(lowering.graph().type(value));
  const Epilogue epilogue = lowering.absorb_relu(value);
  std::vector<Part> parts;
  Destination to{epilogue.result, pixels.size, 0, epilogue.has_relu};
  for (const Value part : lowering.graph()[value].operands) {
    const std::int64_t channels = lowering.graph().type(part).shape.back();
    if (!lowering.concatenated.contains(part)) parts.push_back({lowering.tensor(part), channels, to});
    to.first_channel += channels;
  }
  emit_parallel(lowering, pixels, [=](const Step&, auto first, auto count, int) {
    for (const auto& [source, channels, own] : parts)
      kernels::copy_rows({source.reals(first * channels), channels}, {}, own.from(first), count, channels,
                         own.has_relu);
  });
}

void lower(Lowering& lowering, Value value, const op::Slice& slice) {
  const Pieces pixels = Pieces::pixels(lowering.graph().type(value));
  emit_parallel(lowering, pixels,
                [=, stride = operand_type(lowering, value, 0).shape.back(), x = lowering.operand(value, 0),
                 y = lowering.tensor(value)](const Step&, auto first, auto count, int) {
                  kernels::copy_rows({x.reals((first * stride) + slice.first), stride}, {},
                                     {y.reals(first * pixels.size), pixels.size}, count, pixels.size, false);
                });
}

void lower(Lowering& lowering, Value value, const op::Add& /*add*/) {
  const Pieces pixels = Pieces::pixels(lowering.graph().type(value));
  emit_parallel(lowering, pixels,
                [=, a = lowering.operand(value, 0), b = lowering.operand(value, 1),
                 to = lowering.absorb_destination(value)](const Step&, auto first, auto count, int) {
                  kernels::copy_rows({a.reals(first * pixels.size), pixels.size},
                                     b.reals(first * pixels.size), to.from(first), count, pixels.size,
                                     to.has_relu);
                });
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
