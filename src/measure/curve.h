#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "measure/observation.h"

namespace trainfare::measure {

// Loss and accuracy along a run. A long run's are thinned, but each new best accuracy is kept for as long as
// there is room, since time to a target needs the first evaluation that reached it.
class Curve {
 public:
  struct Point {
    double steps = 0;
    std::optional<double> clock_seconds;
    std::optional<double> loss;
    std::optional<double> test_loss;
    std::optional<double> accuracy;
    std::optional<double> top5;
    bool is_best = false;
  };

  // Takes the metrics of `observation`.
  void add(double steps, std::optional<double> clock_seconds, const Observation& observation);

  // In order, with accuracies as shares.
  [[nodiscard]] std::vector<Point> points() const;
  [[nodiscard]] std::optional<double> first_loss() const { return first_loss_; }
  [[nodiscard]] std::optional<double> last_loss() const { return last_loss_; }
  [[nodiscard]] std::optional<double> steps_at_first_nan() const { return steps_at_first_nan_; }
  // The log has no accuracy on held-out data, so the curve has that on the training data.
  [[nodiscard]] bool has_train_accuracy() const {
    return !has_test_accuracy_ && !train_accuracies_.points.empty();
  }

 private:
  // Keeps one point in `stride`, and the last.
  struct Thinned {
    void add(Point point);

    std::vector<Point> points;
    std::size_t stride = 1;
    std::size_t count = 0;
    double best_accuracy = 0;
    double best_top5 = 0;
  };

  Thinned losses_;
  Thinned evaluations_;
  Thinned train_accuracies_;
  bool has_test_accuracy_ = false;
  std::optional<double> first_loss_;
  std::optional<double> last_loss_;
  std::optional<double> steps_at_first_nan_;
};

}  // namespace trainfare::measure
