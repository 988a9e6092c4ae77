#include "measure/curve.h"

#include <algorithm>
#include <cmath>

namespace trainfare::measure {
namespace {

constexpr std::size_t kMostPoints = 1024;

std::optional<double> finite(const Observation& observation, Field field) {
  return observation.has(field) && std::isfinite(observation[field]) ? std::optional(observation[field])
                                                                     : std::nullopt;
}

// Some benchmarks log an error, or its negative, under the name of accuracy.
std::optional<double> accuracy_in(const Observation& observation, Field field) {
  const std::optional<double> value = finite(observation, field);
  return value && *value >= 0 && *value <= 100 ? value : std::nullopt;
}

// Adds what `point` lacks. False if the two are at different steps, or disagree.
bool absorb(Curve::Point& point, const Curve::Point& other) {
  constexpr std::array kValues{&Curve::Point::loss, &Curve::Point::test_loss, &Curve::Point::accuracy,
                               &Curve::Point::top5};
  const auto disagrees = [&](auto value) {
    return point.*value && other.*value && point.*value != other.*value;
  };
  if (point.steps != other.steps || std::ranges::any_of(kValues, disagrees)) return false;
  for (const auto value : kValues) {
    if (!(point.*value)) point.*value = other.*value;
  }
  point.clock_seconds = std::max(point.clock_seconds, other.clock_seconds);
  point.is_best |= other.is_best;
  return true;
}

}  // namespace

void Curve::Thinned::add(Point point) {
  point.is_best = point.accuracy > best_accuracy || point.top5 > best_top5;
  best_accuracy = std::max(best_accuracy, point.accuracy.value_or(0));
  best_top5 = std::max(best_top5, point.top5.value_or(0));
  if (!points.empty() && absorb(points.back(), point)) return;
  if (count > 0 && (count - 1) % stride != 0 && !points.back().is_best) points.pop_back();
  ++count;
  points.push_back(point);
  if (points.size() < kMostPoints) return;

  const bool spares_best =
      static_cast<std::size_t>(std::ranges::count_if(points, &Point::is_best)) < kMostPoints * 3 / 4;
  std::size_t place = 0;
  points.pop_back();
  std::erase_if(points,
                [&](const Point& kept) { return !(spares_best && kept.is_best) && place++ % 2 == 1; });
  points.push_back(point);
  stride *= 2;
}

void Curve::add(double steps, std::optional<double> clock_seconds, const Observation& observation) {
  if (const auto loss = finite(observation, Field::loss)) {
    if (!first_loss_ && !steps_at_first_nan_) first_loss_ = loss;
    last_loss_ = loss;
    if (losses_.points.empty() || losses_.points.back().steps != steps)
      losses_.add({steps, clock_seconds, loss});
  } else if (observation.has(Field::loss)) {
    last_loss_.reset();
    if (!steps_at_first_nan_) steps_at_first_nan_ = steps;
  }
  if (const auto accuracy = accuracy_in(observation, Field::train_accuracy);
      accuracy && !has_test_accuracy_) {
    train_accuracies_.add({.steps = steps, .clock_seconds = clock_seconds, .accuracy = accuracy});
  }

  const Point evaluation{.steps = steps,
                         .clock_seconds = clock_seconds,
                         .test_loss = finite(observation, Field::test_loss),
                         .accuracy = accuracy_in(observation, Field::accuracy),
                         .top5 = accuracy_in(observation, Field::top5)};
  if (!evaluation.test_loss && !evaluation.accuracy && !evaluation.top5) return;
  has_test_accuracy_ |= evaluation.accuracy.has_value();
  // A progress bar shows the latest evaluation again at every step.
  const bool is_shown_again = evaluation.test_loss && !evaluations_.points.empty() &&
                              evaluations_.points.back().test_loss == evaluation.test_loss &&
                              evaluations_.points.back().accuracy == evaluation.accuracy;
  if (!is_shown_again) evaluations_.add(evaluation);
}

std::vector<Curve::Point> Curve::points() const {
  std::vector<Point> all = losses_.points;
  const auto append = [&](const Thinned& part) {
    const double scale = part.best_accuracy > 1 || part.best_top5 > 1 ? 100 : 1;
    for (Point point : part.points) {
      if (point.accuracy) *point.accuracy /= scale;
      if (point.top5) *point.top5 /= scale;
      all.push_back(point);
    }
  };
  append(evaluations_);
  if (has_train_accuracy()) append(train_accuracies_);
  std::ranges::stable_sort(all, {}, &Point::steps);

  std::vector<Point> merged;
  for (const Point& point : all) {
    if (merged.empty() || !absorb(merged.back(), point)) merged.push_back(point);
  }
  return merged;
}

}  // namespace trainfare::measure
