#include "cli/engine/observer.h"

#include "base/clock.h"
#include "base/units.h"
#include "cli/console.h"
#include "report/run_text.h"

namespace trainfare::cli {

data::FetchProgress download_bars() {
  struct Bar {
    std::string file;
    std::optional<report::Progress> progress;
  };
  return [bar = std::make_shared<Bar>()](const std::string& file, std::int64_t received_bytes,
                                         std::int64_t total_bytes) {
    const double now = monotonic_seconds();
    if (!bar->progress || bar->file != file) {
      bar->file = file;
      bar->progress.emplace(report::Progress::Output::standard_error(), now);
      say("Downloading ", file);
    }
    const auto megabytes = [](std::int64_t bytes) { return static_cast<double>(bytes) / 1e6; };
    if (received_bytes == total_bytes) {
      bar->progress->clear();
    } else if (bar->progress->is_due(now)) {
      bar->progress->show(now, total_bytes > 0 ? megabytes(received_bytes) / megabytes(total_bytes) : 0,
                          total_bytes > 0 ? fmt::format("{:.1f} of {:.1f} MB", megabytes(received_bytes),
                                                        megabytes(total_bytes))
                                          : fmt::format("{:.1f} MB", megabytes(received_bytes)));
    }
  };
}

void ConsoleObserver::started(const record::RunRecord& run, const std::filesystem::path& folder) {
  if (!limit_seconds_) catch_stop_signals();
  const std::string job =
      fmt::format("{} in {} on {}", run.provenance.job ? run.provenance.job->workload : run.name,
                  enum_name(run.work.precision), report::machine_text(run));
  if (said_.insert(job).second) say(limit_seconds_ ? "Timing " : "Training ", job);
  if (run.work.steps > 0)
    say("Resuming ", fmt::format("{} at step {}", folder.string(), format_count(run.work.steps)));
  started_at_ = monotonic_seconds();
  first_step_ = run.work.steps;
  progress_.emplace(report::Progress::Output::standard_error(), started_at_);
}

void ConsoleObserver::stepped(const record::RunRecord& run) {
  const double now = monotonic_seconds();
  if (!progress_ || !progress_->is_due(now)) return;
  const double seconds = now - started_at_;
  const double steps_per_second = static_cast<double>(run.work.steps - first_step_) / seconds;
  if (limit_seconds_) {
    progress_->show(
        now, seconds / *limit_seconds_,
        fmt::format("{} steps, {} steps/s", format_count(run.work.steps), format_figure(steps_per_second)));
    return;
  }
  const auto done = static_cast<double>(run.work.steps);
  const auto total = static_cast<double>(run.work.total_steps.value_or(run.work.steps));
  progress_->show(now, done / total,
                  report::progress_text(run, steps_per_second, (total - done) / steps_per_second));
}

void ConsoleObserver::warned(const std::string& warning) {
  if (progress_) progress_->clear();
  say("warning: ", warning);
}

bool ConsoleObserver::wants_to_stop() { return is_asked_to_stop(); }

}  // namespace trainfare::cli
