#include "engine/backend/cpu/kernels/batch_norm.h"

#include <cmath>

#include "engine/backend/cpu/parallel.h"

namespace trainfare::backend::cpu {
namespace {

using graph::Value;
namespace op = graph::op;

// A batch as groups x rows x channels.
struct Grouping {
  std::int64_t groups;
  std::int64_t rows;
  std::int64_t channels;

  Grouping(const graph::TensorType& x, std::int64_t count)
      : groups(count), rows(Pieces::pixels(x).count / count), channels(x.shape.back()) {}

  [[nodiscard]] std::int64_t offset(std::int64_t group, std::int64_t row) const {
    return ((group * rows) + row) * channels;
  }
  // A group's first members. Its second ones follow.
  [[nodiscard]] float* in(const Tensor& pairs, std::int64_t group) const {
    return pairs.data<float>() + (group * 2 * channels);
  }
  [[nodiscard]] float inverse_deviation(const float* moments, std::int64_t channel, float epsilon) const {
    return 1 / std::sqrt(moments[channels + channel] + epsilon);
  }
};

// Of a node whose operands start with x and its moments.
Grouping grouping_of(const Lowering& lowering, Value value) {
  return {operand_type(lowering, value, 0), operand_type(lowering, value, 1).shape[0]};
}

kernels::Reals reals_or_null(const Tensor& tensor, std::int64_t offset) {
  return tensor.buffer != nullptr ? tensor.reals(offset) : kernels::Reals{};
}

// Gives sum(group, centre, result), which is kernels::sum_about over the whole group. The rows are shared out
// in a way that depends on nothing but their number, and the shares are added in double precision.
auto group_summer(Lowering& lowering, const Grouping& by, Tensor x, Tensor g) {
  const std::int64_t shares = std::clamp<std::int64_t>(by.rows * by.channels / (2 * kElementsPerTask), 1,
                                                       std::min<std::int64_t>(by.rows, 256));
  return [=, pool = lowering.pool(), sums = lowering.parts(shares, 4 * by.channels * 4),
          totals = lowering.scratch(2 * by.channels * 8)](std::int64_t group, const float* centre) {
    pool->for_ranges(shares, 1, [&](auto begin, auto end, int) {
      for (std::int64_t share = begin; share < end; ++share) {
        const kernels::Range rows = kernels::share(by.rows, share, shares);
        const std::int64_t offset = by.offset(group, rows.begin);
        kernels::sum_about(x.reals(offset), centre, reals_or_null(g, offset), rows.size(), by.channels,
                           sums.of<float>(share));
      }
    });
    auto* total = totals.data<double>();
    std::fill_n(total, 2 * by.channels, 0.0);
    for (std::int64_t share = 0; share < shares; ++share) {
      const float* part = sums.of<float>(share);
      for (std::int64_t i = 0; i < 2 * by.channels; ++i) total[i] += part[i];
    }
    return total;
  };
}

struct Coefficients {
  float centre = 0;
  float factor = 0;
  float other_factor = 1;
  float offset = 0;
};

// Emits kernels::apply_affine on `x`, with coefficients_of(group, channel).
template <class CoefficientsOf>
void emit_affine(Lowering& lowering, const Grouping& by, Tensor x, Tensor other, const Destination& to,
                 CoefficientsOf coefficients_of) {
  lowering.emit([=, pool = lowering.pool(), lists = lowering.parts(4, by.channels * 4)](Step&) {
    const kernels::Affine affine{lists.of<float>(0), lists.of<float>(1), lists.of<float>(2),
                                 lists.of<float>(3), to.has_relu};
    for (std::int64_t group = 0; group < by.groups; ++group) {
      for (std::int64_t channel = 0; channel < by.channels; ++channel) {
        const Coefficients own = coefficients_of(group, channel);
        lists.of<float>(0)[channel] = own.centre;
        lists.of<float>(1)[channel] = own.factor;
        lists.of<float>(2)[channel] = own.other_factor;
        lists.of<float>(3)[channel] = own.offset;
      }
      pool->for_ranges(by.rows, Pieces{by.rows, by.channels}.grain(), [&](auto begin, auto end, int) {
        const std::int64_t offset = by.offset(group, begin);
        kernels::apply_affine(affine, x.reals(offset), reals_or_null(other, offset),
                              to.from((group * by.rows) + begin), end - begin, by.channels);
      });
    }
  });
}

// With the addition, the concatenation and the ReLU that follow.
template <class CoefficientsOf>
void emit_normalization(Lowering& lowering, Value value, const Grouping& by, CoefficientsOf coefficients_of) {
  const Tensor x = lowering.operand(value, 0);
  const Tensor addend = lowering.absorb_addition(value);
  emit_affine(lowering, by, x, addend, lowering.absorb_destination(value), coefficients_of);
}

// Whether only batch normalisation reads `x`, and has finished. Other readers may keep it for a later kernel.
bool is_spent(Lowering& lowering, Value x) {
  return lowering.is_used_only_by_nodes(x) && std::ranges::all_of(lowering.consumers(x), [&](Value reader) {
           const graph::Node& node = lowering.graph()[reader];
           return lowering.is_done(reader) &&
                  (node.as<op::BatchMoments>() || node.as<op::BatchNorm>() || node.as<op::BatchNormSums>() ||
                   node.as<op::BatchNormInputGradient>());
         });
}

}  // namespace

void lower(Lowering& lowering, Value value, const op::BatchMoments& /*moments*/) {
  const Grouping by(operand_type(lowering, value, 0), lowering.graph().type(value).shape[0]);
  const Tensor x = lowering.operand(value, 0);
  lowering.emit([=, sum = group_summer(lowering, by, x, {}), result = lowering.tensor(value)](Step&) {
    for (std::int64_t group = 0; group < by.groups; ++group) {
      // One pass serves if it is taken about any value near the mean, such as a pixel's own.
      float* moments = by.in(result, group);
      for (std::int64_t i = 0; i < by.channels; ++i)
        moments[i] = x.reals(by.offset(group, by.rows / 2)).get(i);
      const double* sums = sum(group, moments);
      for (std::int64_t i = 0; i < by.channels; ++i) {
        const double shift = sums[i] / static_cast<double>(by.rows);
        moments[i] += static_cast<float>(shift);
        moments[by.channels + i] = static_cast<float>(
            std::max((sums[by.channels + i] / static_cast<double>(by.rows)) - (shift * shift), 0.0));
      }
    }
  });
}

void lower(Lowering& lowering, Value value, const op::BatchNorm& norm) {
  const Grouping by = grouping_of(lowering, value);
  emit_normalization(lowering, value, by,
                     [=, moments = lowering.operand(value, 1), scale = lowering.operand(value, 2),
                      offset = lowering.operand(value, 3)](std::int64_t group, std::int64_t i) {
                       const float* own = by.in(moments, group);
                       return Coefficients{
                           .centre = own[i],
                           .factor = scale.data<float>()[i] * by.inverse_deviation(own, i, norm.epsilon),
                           .offset = offset.data<float>()[i]};
                     });
}

void lower(Lowering& lowering, Value value, const op::StoredBatchNorm& norm) {
  emit_normalization(lowering, value, {operand_type(lowering, value, 0), 1},
                     [=, mean = lowering.operand(value, 1), variance = lowering.operand(value, 2),
                      scale = lowering.operand(value, 3),
                      offset = lowering.operand(value, 4)](std::int64_t, std::int64_t i) {
                       return Coefficients{.centre = mean.data<float>()[i],
                                           .factor = scale.data<float>()[i] /
                                                     std::sqrt(variance.data<float>()[i] + norm.epsilon),
                                           .offset = offset.data<float>()[i]};
                     });
}

void lower(Lowering& lowering, Value value, const op::BatchNormSums& sums) {
  const Grouping by = grouping_of(lowering, value);
  lowering.emit([=, sum = group_summer(lowering, by, lowering.operand(value, 0), lowering.operand(value, 2)),
                 moments = lowering.operand(value, 1), result = lowering.tensor(value)](Step&) {
    for (std::int64_t group = 0; group < by.groups; ++group) {
      const double* totals = sum(group, by.in(moments, group));
      for (std::int64_t i = 0; i < by.channels; ++i) {
        by.in(result, group)[i] = static_cast<float>(totals[i]);
        by.in(result, group)[by.channels + i] = static_cast<float>(totals[by.channels + i]) *
                                                by.inverse_deviation(by.in(moments, group), i, sums.epsilon);
      }
    }
  });
}

void lower(Lowering& lowering, Value value, const op::BatchNormInputGradient& gradient) {
  const Grouping by = grouping_of(lowering, value);
  const Value x = lowering.graph()[value].operands[0];
  if (is_spent(lowering, x)) lowering.overwrite(x, value);
  emit_affine(lowering, by, lowering.operand(value, 0), lowering.operand(value, 2),
              {lowering.tensor(value), by.channels},
              [=, moments = lowering.operand(value, 1), scale = lowering.operand(value, 3),
               sums = lowering.operand(value, 4)](std::int64_t group, std::int64_t i) {
                const float inverse = by.inverse_deviation(by.in(moments, group), i, gradient.epsilon);
                const float of_g = scale.data<float>()[i] * inverse;
                const float of_sums = -of_g / static_cast<float>(by.rows);
                return Coefficients{by.in(moments, group)[i],
                                    of_sums * by.in(sums, group)[by.channels + i] * inverse, of_g,
                                    of_sums * by.in(sums, group)[i]};
              });
}

void lower(Lowering& lowering, Value value, const op::SumOfGroups& sum) {
  const graph::Shape& shape = operand_type(lowering, value, 0).shape;
  lowering.emit([=, groups = shape[0], channels = shape[2], pairs = lowering.operand(value, 0),
                 result = lowering.tensor(value)](Step&) {
    for (std::int64_t i = 0; i < channels; ++i) {
      float total = 0;
      for (std::int64_t group = 0; group < groups; ++group)
        total += pairs.data<float>()[(((2 * group) + sum.member) * channels) + i];
      result.data<float>()[i] = sum.factor * total;
    }
  });
}

}  // namespace trainfare::backend::cpu
