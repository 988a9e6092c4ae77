#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "base/process.h"
#include "base/secrets.h"
#include "base/units.h"
#include "measure/conclude.h"
#include "measure/live_log.h"
#include "measure/usage.h"

namespace trainfare::measure {
namespace {

constexpr double kCheckSeconds = 0.2;
constexpr double kLeastWaitSeconds = 30;
constexpr double kWaitsPerTraining = 5;
constexpr double kLeastPauseShare = 0.005;

// A rate has settled once it rests on this much, and its parts agree.
constexpr double kSettledSeconds = 10;
constexpr std::size_t kSettledIntervals = 10;
constexpr double kSettledErrorShare = 0.015;
constexpr double kSettledDriftShare = 0.05;

bool has_settled(const Evidence::Finding& finding) {
  const PaceSummary& pace = finding.timing.pace;
  return !finding.may_not_be_training && pace.steady_seconds >= kSettledSeconds &&
         pace.steady_intervals >= kSettledIntervals &&
         pace.standard_error_share + pace.rounding_share <= kSettledErrorShare &&
         std::abs((pace.late / pace.early) - 1) <= kSettledDriftShare;
}

double wait_seconds_of(const Watch& watch) {
  return watch.wait_seconds.value_or(std::max(kLeastWaitSeconds, kWaitsPerTraining * watch.training_seconds));
}

enum class Ending : std::uint8_t { exited, settled, timed_out, interrupted, no_steps };

// Passes a command's output on, stamped, until it ends or has shown enough.
class Watcher {
 public:
  Watcher(const Watch& watch, LiveLog& log, UsageMonitor& usage)
      : watch_(&watch), log_(&log), usage_(&usage) {}

  Ending follow(TerminalProcess& process) {
    std::optional<Ending> ending;
    std::optional<double> exited_at;
    for (double next_check = 0; !ending;) {
      if (!exited_at && process.exit_status()) exited_at = seconds();
      const bool has_output = take(process.read(exited_at ? 0.01 : kCheckSeconds / 4));
      // What the command left running may never fall silent.
      if (exited_at && (!has_output || seconds() > *exited_at + 1)) ending = Ending::exited;
      if (!exited_at && seconds() >= next_check) {
        ending = check();
        next_check = seconds() + kCheckSeconds;
      }
    }
    if (!ends_line_) watch_->show("\n");
    log_->finish();
    return *ending;
  }

 private:
  [[nodiscard]] double seconds() const { return monotonic_seconds() - start_; }

  bool take(const std::string& output) {
    if (output.empty()) return false;
    log_->feed(output, seconds());
    watch_->show(output);
    ends_line_ = output.ends_with('\n');
    return true;
  }

  std::optional<Ending> check() {
    if (watch_->wants_to_stop()) return Ending::interrupted;
    const std::optional<Evidence::Finding> finding = log_->evidence().best();
    if (finding) usage_->mark_training();
    if (watch_->runs_whole) return std::nullopt;
    if (!finding)
      return seconds() > wait_seconds_of(*watch_) ? std::optional(Ending::no_steps) : std::nullopt;
    if (has_settled(*finding)) return Ending::settled;
    const double training_seconds = seconds() - finding->series->first_timestamp().value_or(0);
    return training_seconds >= watch_->training_seconds ? std::optional(Ending::timed_out) : std::nullopt;
  }

  const Watch* watch_;
  LiveLog* log_;
  UsageMonitor* usage_;
  double start_ = monotonic_seconds();
  bool ends_line_ = true;
};

[[noreturn]] void refuse(Ending ending, int exit_status, const Watch& watch) {
  if (exit_status != 0)
    throw Error("the command failed with status {} before it had shown two steps", exit_status);
  const std::string when = ending == Ending::no_steps ? fmt::format(" in {} (--wait allows longer)",
                                                                    format_seconds(wait_seconds_of(watch)))
                                                      : "";
  throw BadInput(
      "there is no timing: the command printed no two steps{}. Have it print a line such as 'step 10' now "
      "and then, or "
      "describe its lines with --pattern",
      when);
}

}  // namespace

record::RunRecord measure_command(const Watch& watch, const Options& options) {
  record::RunRecord run =
      begin_record(command_without_secrets(watch.command), name_of_command(watch.command), options);

  LiveLog log(options);
  const Evidence& evidence = log.evidence();
  UsageMonitor usage;
  Watcher watcher(watch, log, usage);
  // Python would buffer what it sends down a pipe inside the command.
  TerminalProcess process(watch.command, {"PYTHONUNBUFFERED=1"});
  const Ending ending = watcher.follow(process);
  const int exit_status = ending == Ending::exited ? process.exit_status().value_or(0) : 0;
  usage.finish(options.device.has_value(), run);
  process.stop();
  run.peak_memory_bytes = std::max(run.peak_memory_bytes.value_or(0), process.peak_memory_bytes());

  const std::optional<Evidence::Finding> finding = evidence.best();
  if (!finding) refuse(ending, exit_status, watch);
  Options with_devices = options;
  if (!options.device_count && run.device_count > 1) with_devices.device_count = run.device_count;
  run.device_count = with_devices.device_count.value_or(1);
  conclude(*finding, evidence, with_devices, run);

  const double seconds_per_step = finding->timing.pace.seconds_per_step;
  if (run.device_busy_share && run.bottleneck != "arithmetic") {
    run.input_seconds_per_step =
        std::max(run.input_seconds_per_step.value_or(0), (1 - *run.device_busy_share) * seconds_per_step);
  }
  if (ending == Ending::timed_out && !has_settled(*finding)) {
    run.warnings.push_back(
        fmt::format("stopped after {} of training, before the rate had settled; --for allows longer",
                    format_seconds(watch.training_seconds)));
  }
  if (run.pause_seconds_per_step.value_or(0) < kLeastPauseShare * seconds_per_step &&
      !finding->timing.pace.includes_pauses) {
    run.warnings.push_back(fmt::format(
        "no evaluation pause was seen{}",
        ending == Ending::exited ? "" : ", so the whole job may take longer; --whole lets it finish"));
  }
  if (ending != Ending::exited) run.status = record::status::kStopped;
  if (exit_status != 0) {
    run.status = record::status::kFailed;
    run.warnings.push_back(fmt::format("the command failed with status {}", exit_status));
  } else if (ending == Ending::exited && !run.total_steps && run.steps > 0) {
    run.total_steps = run.steps;
  }
  return run;
}

}  // namespace trainfare::measure
