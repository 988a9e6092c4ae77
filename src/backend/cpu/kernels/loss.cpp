#include "backend/cpu/kernels/loss.h"

#include <cmath>

namespace trainfare::backend::cpu::kernels {
namespace {

std::int64_t first_highest(Reals logits, std::int64_t classes) {
  std::int64_t best = 0;
  for (std::int64_t i = 1; i < classes; ++i) {
    if (logits.get(i) > logits.get(best)) best = i;
  }
  return best;
}

// The softmax's denominator, taken about the highest logit so that nothing overflows.
struct Softmax {
  float highest;
  float sum = 0;

  Softmax(Reals logits, std::int64_t classes) : highest(logits.get(first_highest(logits, classes))) {
    for (std::int64_t i = 0; i < classes; ++i) sum += std::exp(logits.get(i) - highest);
  }
};

}  // namespace

float cross_entropy(const Scores& scores) {
  double total = 0;
  for (std::int64_t example = 0; example < scores.examples; ++example) {
    if (scores.labels[example] < 0) continue;
    const Reals logits = scores.logits + (example * scores.classes);
    const Softmax softmax(logits, scores.classes);
    total += std::log(softmax.sum) + (softmax.highest - logits.get(scores.labels[example]));
  }
  return static_cast<float>(total / static_cast<double>(scores.examples));
}

void cross_entropy_gradient(const Scores& scores, float loss_gradient, Reals result) {
  for (std::int64_t example = 0; example < scores.examples; ++example) {
    const std::int32_t label = scores.labels[example];
    const float factor = label < 0 ? 0 : loss_gradient / static_cast<float>(scores.examples);
    const Reals logits = scores.logits + (example * scores.classes);
    const Softmax softmax(logits, scores.classes);
    for (std::int64_t i = 0; i < scores.classes; ++i) {
      const float probability = std::exp(logits.get(i) - softmax.highest) / softmax.sum;
      result.set((example * scores.classes) + i, factor * (probability - (i == label ? 1.0F : 0.0F)));
    }
  }
}

std::int64_t count_correct(const Scores& scores) {
  std::int64_t correct = 0;
  for (std::int64_t example = 0; example < scores.examples; ++example) {
    if (first_highest(scores.logits + (example * scores.classes), scores.classes) == scores.labels[example])
      ++correct;
  }
  return correct;
}

}  // namespace trainfare::backend::cpu::kernels
