#include <fmt/format.h>

#include "base/text.h"
#include "base/units.h"
#include "report/run_text.h"
#include "report/table.h"

namespace trainfare::report {
namespace {

using record::RunRecord;

// Several times the interval between a live job's reports.
constexpr double kLongSilenceSeconds = 300;

void add_progress(Table& table, const RunRecord& run) {
  if (run.steps == 0 && !run.total_steps) return;
  const auto done = static_cast<double>(run.steps);
  const auto total = static_cast<double>(run.total_steps.value_or(0));
  table.add_row({"progress",
                 fmt::format("{} {}{}", run.step_unit, format_count(run.steps),
                             run.total_steps ? fmt::format(" of {} ({:.0f}%)", format_count(*run.total_steps),
                                                           100 * done / total)
                                             : "")});
  if (run.loss) table.add_row({"loss", fmt::format("{:.3g}", *run.loss)});
  if (run.accuracy) table.add_row({"accuracy", fmt::format("{:.2f}%", *run.accuracy * 100)});
  if (run.seconds_per_step && total > done && run.status != record::status::kFinished) {
    const double seconds = (total - done) * (*run.seconds_per_step + run.pause_seconds_per_step.value_or(0));
    table.add_row(
        {"to go", with_cost(format_seconds(seconds), run.cost_of(seconds)) + " at the measured rate"});
  }
}

}  // namespace

std::string interruptions_text(const RunRecord& run) {
  return fmt::format("{} time{}, losing {}{}", format_count(run.interruptions),
                     run.interruptions == 1 ? "" : "s", format_seconds(run.lost_seconds),
                     run.lost_steps > 0 ? fmt::format(" and {} steps", format_count(run.lost_steps)) : "");
}

std::string job_status_text(const RunRecord& run, const std::optional<Stored>& stored) {
  Table table({{}, {}});
  add_progress(table, run);
  table.add_row({"spent", with_cost(format_seconds(run.seconds), run.cost)});
  if (run.interruptions > 0) table.add_row({"interrupted", interruptions_text(run)});
  if (stored) {
    table.add_row(
        {"checkpoints", stored->checkpoints == 0
                            ? "none yet"
                            : fmt::format("{}; the newest has {} MB", stored->checkpoints,
                                          format_figure(static_cast<double>(stored->newest_bytes) / 1e6))});
  }
  if (const auto silence = record::seconds_since(run.updated_at.value_or("")); silence && stored) {
    const bool seems_dead = run.status == record::status::kRunning && *silence > kLongSilenceSeconds;
    table.add_row({"last heard", fmt::format("{} ago{}", format_seconds(*silence),
                                             seems_dead ? "; its machine may be gone" : "")});
  }
  const bool tells_why = stored && run.status == record::status::kFailed && !run.warnings.empty();
  return printable(fmt::format("{}: {}", run.name, run.status)) + "\n" + table.to_text() +
         (tells_why ? wrap(run.warnings.back()) : "");
}

}  // namespace trainfare::report
