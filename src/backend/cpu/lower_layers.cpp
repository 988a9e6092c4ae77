// The operations that move memory more than they multiply: each is one of our own kernels, split over
// threads.

#include <algorithm>

#include "backend/cpu/kernels/augment.h"
#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/kernels/loss.h"
#include "backend/cpu/kernels/normalization.h"
#include "backend/cpu/kernels/pooling.h"
#include "backend/cpu/lowering.h"
#include "base/error.h"

namespace trainfare::backend::cpu {
namespace {

using graph::Value;
namespace op = graph::op;

// A tensor seen as `count` independent pieces (elements, pixels or examples) of `size` elements each.
struct Pieces {
  std::int64_t count;
  std::int64_t size;

  static Pieces elements(const graph::TensorType& type) { return {type.elements(), 1}; }
  static Pieces pixels(const graph::TensorType& type) {
    return {type.elements() / type.shape.back(), type.shape.back()};
  }
  static Pieces examples(const graph::TensorType& type) {
    return {type.shape[0], type.elements() / type.shape[0]};
  }
  [[nodiscard]] std::int64_t grain() const { return std::max<std::int64_t>(1, kElementsPerTask / size); }
};

// Emits work(step, first piece, how many, thread), spread over the pool.
template <class Work>
void emit_parallel(Lowering& lowering, Pieces pieces, Work work, bool prepares_input = false) {
  lowering.emit(
      [pool = lowering.pool(), pieces, work](Step& step) {
        pool->for_ranges(pieces.count, pieces.grain(), [&](std::int64_t begin, std::int64_t end, int thread) {
          work(step, begin, end - begin, thread);
        });
      },
      prepares_input);
}

// Emits work(first element, how many) over all the elements of `value`.
template <class Work>
void emit_elementwise(Lowering& lowering, Value value, Work work, bool prepares_input = false) {
  emit_parallel(
      lowering, Pieces::elements(lowering.graph().type(value)),
      [work](const Step&, std::int64_t first, std::int64_t count, int) { work(first, count); },
      prepares_input);
}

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

const graph::TensorType& operand_type(const Lowering& lowering, Value value, std::size_t index) {
  return lowering.graph().type(lowering.graph()[value].operands[index]);
}

// Gives the operands of a loss at run time.
auto scores_of(Lowering& lowering, Value value) {
  return [logits = lowering.operand(value, 0), labels = lowering.operand(value, 1),
          shape = operand_type(lowering, value, 0).shape] {
    return kernels::Scores{logits.reals(), labels.data<std::int32_t>(), shape[0], shape[1]};
  };
}

}  // namespace

void lower(Lowering& lowering, Value value, const op::Constant& constant) {
  lowering.emit(
      [constant, result = lowering.tensor(value)](Step&) { *result.data<float>() = constant.value; });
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

void lower(Lowering& lowering, Value value, const op::MaxPool& pool) {
  if (pool.window.size.area() > kernels::kMostPoolPositions) {
    throw Error("max_pool: a window may have {} positions at most", kernels::kMostPoolPositions);
  }
  const graph::Geometry at = geometry_of(pool.window, operand_type(lowering, value, 0).shape);
  const Tensor winners = lowering.pool_winners[value] =
      lowering.scratch(lowering.graph().type(value).elements());
  emit_parallel(lowering, Pieces::examples(operand_type(lowering, value, 0)),
                [=, x = lowering.operand(value, 0), y = lowering.tensor(value)](const Step&, auto first,
                                                                                auto count, int) {
                  kernels::max_pool(at, x.reals(), y.reals(), winners.data<std::uint8_t>(),
                                    {first, first + count});
                });
}

void lower(Lowering& lowering, Value value, const op::MaxPoolGradient& gradient) {
  const std::vector<Value>& operands = lowering.graph()[value].operands;
  const graph::Geometry at = geometry_of(gradient.window, lowering.graph().type(value).shape);
  const std::int64_t pooled_size = at.output.area() * at.channels;
  const Tensor winners = lowering.keep(lowering.pool_winners.at(operands[1]));
  const Tensor g = lowering.operand(value, 2);

  // A winner passed the ReLU exactly where the pool's result is positive, so the ReLU's gradient can be
  // applied before spreading, and the large activation need not be kept for it.
  const Value result = lowering.absorb_relu_gradient(value, operands[0]);
  const bool has_relu = result != value;
  const Tensor pooled = has_relu ? lowering.operand(value, 1) : Tensor{};
  const Tensor gated = has_relu ? lowering.scratch(g.buffer->bytes, g.dtype) : g;
  lowering.pooled_gradients[result] = {at, gated, winners};
  const bool spreads = !lowering.is_used_only_by_nodes(result) ||
                       !std::ranges::all_of(lowering.consumers(result), [&](Value consumer) {
                         return takes_pooled_gradient(lowering.graph(), consumer, at);
                       });

  emit_parallel(
      lowering, Pieces::examples(lowering.graph().type(value)),
      [=, spread = spreads ? lowering.tensor(result) : Tensor{}](const Step&, auto first, auto count, int) {
        const std::int64_t offset = first * pooled_size;
        if (has_relu)
          kernels::keep_where_positive(pooled.reals(offset), g.reals(offset), gated.reals(offset),
                                       count * pooled_size);
        if (spreads)
          kernels::spread_to_winners(at, gated.reals(), winners.data<std::uint8_t>(), spread.reals(),
                                     {first, first + count});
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

void lower(Lowering& lowering, Value value, const op::Add& /*add*/) {
  emit_elementwise(
      lowering, value,
      [a = lowering.operand(value, 0), b = lowering.operand(value, 1), y = lowering.tensor(value)](
          auto first, auto count) { kernels::add(a.reals(first), b.reals(first), y.reals(first), count); });
}

void lower(Lowering& lowering, Value value, const op::CrossEntropy& /*loss*/) {
  lowering.emit([scores = scores_of(lowering, value), result = lowering.tensor(value)](Step&) {
    *result.data<float>() = kernels::cross_entropy(scores());
  });
}

void lower(Lowering& lowering, Value value, const op::CrossEntropyGradient& /*gradient*/) {
  lowering.emit([scores = scores_of(lowering, value), g = lowering.operand(value, 2),
                 result = lowering.tensor(value)](Step&) {
    kernels::cross_entropy_gradient(scores(), *g.data<float>(), result.reals());
  });
}

void lower(Lowering& lowering, Value value, const op::CountCorrect& /*count*/) {
  lowering.emit([scores = scores_of(lowering, value), result = lowering.tensor(value)](Step&) {
    *result.data<float>() = static_cast<float>(kernels::count_correct(scores()));
  });
}

void lower(Lowering& lowering, Value value, const op::BellmanTargets& /*targets*/) {
  lowering.emit([scores = scores_of(lowering, value), values = lowering.operand(value, 1), rewards = lowering.operand(value, 2),
                 discounts = lowering.operand(value, 3), result = lowering.tensor(value)](Step&) {
    kernels::bellman_targets(scores(), values.reals(), rewards.data<float>(), discounts.data<float>(), result.data<float>());
  });
}

void lower(Lowering& lowering, Value value, const op::HuberLoss& /*loss*/) {
  lowering.emit([scores = scores_of(lowering, value), targets = lowering.operand(value, 2), result = lowering.tensor(value)](Step&) {
    *result.data<float>() = kernels::huber_loss(scores(), targets.data<float>());
  });
}

void lower(Lowering& lowering, Value value, const op::HuberLossGradient& /*gradient*/) {
  lowering.emit([scores = scores_of(lowering, value), targets = lowering.operand(value, 2), g = lowering.operand(value, 3),
                 result = lowering.tensor(value)](Step&) {
    kernels::huber_loss_gradient(scores(), targets.data<float>(), *g.data<float>(), result.reals());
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
