#include <fmt/format.h>

#include "base/enum_names.h"
#include "base/text.h"
#include "base/units.h"
#include "report/run_text.h"
#include "report/table.h"

namespace trainfare::report {
namespace {

using record::RunRecord;

// Several times the interval between a live job's reports.
constexpr double kLongSilenceSeconds = 300;

// At the measured rate.
std::optional<double> seconds_to_go(const RunRecord& run) {
  if (run.status == record::Status::finished) return 0;
  const std::optional<double> steps = run.steps_left();
  if (!steps || !run.timing.seconds_per_step) return std::nullopt;
  return *steps * (*run.timing.seconds_per_step + run.timing.pause_seconds_per_step.value_or(0));
}

void add_progress(Table& table, const RunRecord& run) {
  if (run.work.steps == 0 && !run.work.total_steps) return;
  const auto done = static_cast<double>(run.work.steps);
  const auto total = static_cast<double>(run.work.total_steps.value_or(0));
  table.add_row(
      {"progress",
       fmt::format("{} {}{}", run.work.step_unit, format_count(run.work.steps),
                   run.work.total_steps ? fmt::format(" of {} ({:.0f}%)", format_count(*run.work.total_steps),
                                                      100 * done / total)
                                        : "")});
  if (run.quality.loss) table.add_row({"loss", fmt::format("{:.3g}", *run.quality.loss)});
  if (run.quality.accuracy) table.add_row({"accuracy", fmt::format("{:.2f}%", *run.quality.accuracy * 100)});
  if (const double seconds = seconds_to_go(run).value_or(0); seconds > 0) {
    table.add_row({"to go", with_cost(format_seconds(seconds), run.spending.cost_of(seconds)) +
                                " at the measured rate"});
  }
}

std::string planned_against_actual(const RunRecord& run, const record::Planned& planned) {
  Table table({{""}, {"planned"}, {"actual"}});
  const auto add = [&](const std::string& label, std::optional<double> expected, std::optional<double> actual,
                       std::string (*format)(double), const char* remark = "") {
    if (expected || actual)
      table.add_row({label, expected ? format(*expected) : "-", actual ? format(*actual) + remark : "-"});
  };
  const bool is_finished = run.status == record::Status::finished;
  std::optional<double> seconds = seconds_to_go(run);
  if (seconds) *seconds += run.timing.seconds;
  const char* remark = is_finished ? "" : " at this rate";
  table.add_row({"device", devices_text(planned.device, planned.device_count),
                 devices_text(run.hardware.device, run.hardware.device_count)});
  add("an hour", planned.price_per_hour, run.spending.price_per_hour, format_dollars);
  add(std::string(enum_name(run.work.step_unit)),
      run.work.counts_in(planned.step_unit) ? planned.seconds_per_step : std::nullopt,
      run.timing.seconds_per_step, format_seconds);
  add("time", planned.seconds, seconds, format_seconds, remark);
  add("cost", planned.cost, seconds ? run.spending.spent_by(*seconds) : std::nullopt, format_dollars, remark);
  return "\n" + table.to_text() + (planned.overrun ? wrap("Stopped, since " + *planned.overrun + ".") : "");
}

}  // namespace

std::string interruptions_text(const RunRecord& run) {
  return fmt::format(
      "{} time{}, losing {}{}", format_count(run.sessions.interruptions),
      run.sessions.interruptions == 1 ? "" : "s", format_seconds(run.sessions.lost_seconds),
      run.sessions.lost_steps > 0 ? fmt::format(" and {} steps", format_count(run.sessions.lost_steps)) : "");
}

std::string job_status_text(const RunRecord& run, const std::optional<Stored>& stored) {
  Table table({{}, {}});
  add_progress(table, run);
  table.add_row({"spent", with_cost(format_seconds(run.timing.seconds), run.spending.cost)});
  if (run.sessions.interruptions > 0) table.add_row({"interrupted", interruptions_text(run)});
  if (stored) {
    table.add_row(
        {"checkpoints", stored->checkpoints == 0
                            ? "none yet"
                            : fmt::format("{}; the newest has {} MB", stored->checkpoints,
                                          format_figure(static_cast<double>(stored->newest_bytes) / 1e6))});
  }
  if (const auto silence = record::seconds_since(run.provenance.updated_at.value_or("")); silence && stored) {
    const bool seems_dead = run.status == record::Status::running && *silence > kLongSilenceSeconds;
    table.add_row({"last heard", fmt::format("{} ago{}", format_seconds(*silence),
                                             seems_dead ? "; its machine may be gone" : "")});
  }
  const bool tells_why = stored && run.status == record::Status::failed && !run.warnings.empty();
  return printable(fmt::format("{}: {}", run.name, run.status)) + "\n" + table.to_text() +
         (run.planned ? planned_against_actual(run, *run.planned) : "") +
         (tells_why ? wrap(run.warnings.back()) : "");
}

}  // namespace trainfare::report
