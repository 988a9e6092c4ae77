// Chooses among a series' clocks.

#include <algorithm>
#include <array>

#include "measure/series.h"

namespace trainfare::measure {
namespace {

// A clock this good is trusted over any that comes after it.
constexpr double kSmallDoubt = 0.03;

double doubt_of(const PaceSummary& pace) {
  return pace.rounding_share + (pace.includes_pauses ? 0.5 : 0) + (pace.includes_warm_up ? 1 : 0);
}

}  // namespace

bool Series::time_is_cumulative() const {
  // Durations fall as often as they rise, and a clock falls only at a restart. A few durations may rise by
  // chance, but not by much.
  constexpr std::size_t kTooManyForChance = 6;
  return times_.rises > 4 * times_.falls &&
         (times_.most >= 1.3 * times_.first || (times_.falls == 0 && times_.rises >= kTooManyForChance));
}

bool Series::starts_at_the_beginning() const { return first_step_ <= (1.5 * first_stride_) + 1; }

// Beyond the steps that the first line reports.
std::optional<double> Series::seconds_before_first_line(double seconds_per_step) const {
  if (!first_timestamp_ || !log_start_ || *log_start_ >= *first_timestamp_) return std::nullopt;
  const double steps = starts_at_the_beginning() ? first_step_ : first_stride_;
  return std::max(0.0, *first_timestamp_ - *log_start_ - (steps * seconds_per_step));
}

std::optional<Timing> Series::timing() const {
  const bool is_cumulative = time_is_cumulative();
  std::array paces{wall_.pace.summarise(),
                   elapsed_.reads_time && !is_cumulative ? std::nullopt : elapsed_.pace.summarise(),
                   printed_.reads_time && is_cumulative ? std::nullopt : printed_.pace.summarise()};
  auto& [wall, elapsed, printed] = paces;
  const double printed_rounding = printed ? printed_rounding_sum_ / printed_seconds_sum_ / 2 : 0;
  if (printed) printed->rounding_share = printed_rounding;

  const auto* best = std::ranges::min_element(paces, {}, [](const std::optional<PaceSummary>& pace) {
    return pace ? std::max(doubt_of(*pace), kSmallDoubt) : 1e300;
  });
  const std::optional<PaceSummary>& pace = *best;
  if (!pace) return std::nullopt;
  Timing timing{.basis = static_cast<Timing::Basis>(best - paces.data()), .pace = *pace};
  const double rate = pace->seconds_per_step;

  if (timing.basis == Timing::Basis::printed) {
    timing.pace.low = std::min(pace->low, rate / (1 + printed_rounding));
    timing.pace.high = std::max(pace->high, rate * (1 + printed_rounding));
    timing.guessed_that_time_spans_lines = printed_.reads_time && stride_ > 1;
  } else if (printed && !printed_.reads_time && !printed->includes_warm_up) {
    timing.printed_seconds_per_step = printed->seconds_per_step;
    timing.printed_rounding_share = printed_rounding;
  }

  if (wall && wall->rounding_share < 1) {
    timing.pause_seconds_per_step =
        std::max(0.0, wall->seconds_per_step + wall->pause_seconds_per_step - rate);
    timing.has_seen_every_pause = true;
  } else {
    const double overhead = overhead_seconds_ + (pace->includes_warm_up ? first_overhead_seconds_ : 0);
    timing.pause_seconds_per_step = pace->pause_seconds_per_step + (overhead / std::max(steps_, 1.0));
    timing.has_seen_every_pause = timing.basis == Timing::Basis::elapsed && !wraps_;
  }

  const std::optional<double> before_first_line = seconds_before_first_line(rate);
  if (!pace->includes_warm_up && (before_first_line || starts_at_the_beginning() || elapsed)) {
    // Each clock sees some of the start-up, and the one that began first sees the most.
    const auto warm_up_of = [](const std::optional<PaceSummary>& clock) {
      return std::max(0.0, clock.value_or(PaceSummary{}).warm_up_seconds);
    };
    timing.startup_seconds = std::max(
        {before_first_line.value_or(0) + warm_up_of(wall), warm_up_of(elapsed),
         printed && starts_at_the_beginning() ? printed->warm_up_seconds + first_overhead_seconds_ : 0});
  }
  if (data_readings_ > 0) timing.data_seconds_per_step = std::min(data_seconds_sum_ / data_readings_, rate);

  if (first_timestamp_) {
    timing.clock_offset_seconds = before_first_line.value_or(0) + (first_step_ * rate);
  } else if (elapsed && !wraps_ && !pace->counter_jumped) {
    timing.clock_offset_seconds = 0;
  }
  return timing;
}

}  // namespace trainfare::measure
