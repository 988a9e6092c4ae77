#include "supervise/arrival.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/units.h"
#include "devices/catalog.h"

namespace trainfare::supervise {
namespace {

constexpr double kWatchSeconds = 180;
constexpr double kMostShareSpentWatching = 0.05;  // Of the time that the limits leave.
// A stop wastes a machine's start-up, so the job must overrun even if its steps become this much shorter.
constexpr double kHopedForShare = 0.9;

}  // namespace

std::optional<std::string> take_real_devices(const std::vector<devices::GpuReading>& gpus,
                                             measure::Options& job) {
  const devices::Device* planned = devices::find(job.device.value_or(""));
  if (planned == nullptr || planned->is_tpu() || planned->is_amd()) return std::nullopt;
  const std::int64_t count = job.device_count.value_or(1);
  const std::string name = gpus.empty() ? "cpu" : gpus.front().name;
  const bool is_as_planned = std::ranges::count(devices::find_all(name), planned) > 0;
  if (is_as_planned && std::ssize(gpus) >= count) return std::nullopt;
  if (!is_as_planned) {
    const devices::Device* real = devices::find(name);
    job.device = real != nullptr ? real->id : name;
  }
  job.device_count = std::clamp<std::int64_t>(std::ssize(gpus), 1, count);
  return fmt::format("the plan is for {} x {}, but this machine has {}", count, planned->id,
                     gpus.empty() ? "no NVIDIA GPU that answers" : fmt::format("{} x {}", gpus.size(), name));
}

std::optional<std::string> ArrivalCheck::overrun(const record::RunRecord& run,
                                                 std::optional<double> seconds_to_deadline) {
  if (!run.planned || run.work.steps <= first_step_) return std::nullopt;
  const Sighting now{run.timing.seconds, run.work.steps};
  if (!first_) first_ = now;
  const Sighting first = *first_;
  const double steps_left = run.steps_left().value_or(0);
  // Past half way, what the job has is worth more finished than stopped.
  if (now.step <= first.step || steps_left <= static_cast<double>(now.step)) return std::nullopt;

  constexpr double kNever = std::numeric_limits<double>::infinity();
  const double price = run.spending.price_per_hour.value_or(0);
  const double spent = run.spending.cost.value_or(0);
  const double budget = run.planned->budget.value_or(kNever);
  const double affordable_seconds = price > 0 ? (budget - spent) * 3600 / price : kNever;
  const double allowed_seconds = std::min(affordable_seconds, seconds_to_deadline.value_or(kNever));
  const double watched_seconds = now.seconds - first.seconds;
  const bool may_hurry = allowed_seconds > 0 && watched_seconds >= kMostShareSpentWatching * allowed_seconds;
  if (watched_seconds < kWatchSeconds && !may_hurry) return std::nullopt;

  // The mean has pauses in it, and the record's steady step may still be an earlier machine's.
  const double mean_seconds = watched_seconds / static_cast<double>(now.step - first.step);
  const double step_seconds = std::min(mean_seconds, run.timing.seconds_per_step.value_or(kNever));
  const double seconds_left = steps_left * step_seconds;
  if (kHopedForShare * seconds_left <= allowed_seconds) return std::nullopt;

  const std::optional<double> planned_seconds =
      run.work.counts_in(run.planned->step_unit) ? run.planned->seconds_per_step : std::nullopt;
  const std::string pace =
      fmt::format("each {} takes {} here{}", run.work.step_unit, format_seconds(step_seconds),
                  planned_seconds ? ", against " + format_seconds(*planned_seconds) + " in the plan" : "");
  if (allowed_seconds == affordable_seconds) {
    return fmt::format("{}, so the job would cost {}, and its budget is {}", pace,
                       format_dollars(spent + (seconds_left * price / 3600)), format_dollars(budget));
  }
  return fmt::format("{}, so the job would end {} after its deadline", pace,
                     format_seconds(seconds_left - allowed_seconds));
}

}  // namespace trainfare::supervise
