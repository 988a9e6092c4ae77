#include "report/comparison_text.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "report/run_text.h"
#include "report/table.h"

namespace trainfare::report {
namespace {

using record::ComparedRun;

std::string marks_of(const ComparedRun& row) {
  if (row.is_fastest && row.is_cheapest) return "best of both";
  return row.is_fastest ? "fastest" : row.is_cheapest ? "cheapest" : "";
}

std::string remarks_on(const ComparedRun& row, const ComparedRun& first) {
  std::string text;
  if (row.efficiency) {
    text += wrap(fmt::format("{} gets {:.0f}% of linear scaling from its {} devices.", row.name,
                             *row.efficiency * 100, row.device_count));
  }
  if (std::abs((row.steady_speedup / row.speedup) - 1) > 0.03) {
    text += wrap(fmt::format("Without start-up and pauses, the speed-up of {} is {}x.", row.name,
                             format_figure(row.steady_speedup)));
  }
  if (&row != &first && row.seconds_low < first.seconds_high && first.seconds_low < row.seconds_high) {
    text += wrap(
        fmt::format("The ranges of {} and {} overlap, so either may be the faster.", first.name, row.name));
  }
  if (row.seconds_to_target) {
    text += wrap(fmt::format("{} reached its target accuracy after {}{}.", row.name,
                             format_seconds(*row.seconds_to_target),
                             row.cost_to_target ? ", for " + format_dollars(*row.cost_to_target) : ""));
  }
  return text;
}

}  // namespace

std::string comparison_text(const record::Comparison& comparison) {
  constexpr auto kRight = Table::Align::right;
  std::string text;
  std::string remarks;
  for (const record::Comparison::Job& job : comparison.jobs) {
    Table table({{"run"}, {"device"}, {"time", kRight}, {"cost", kRight}, {"speed-up", kRight}, {""}});
    const ComparedRun* first = nullptr;
    for (const ComparedRun& row : comparison.rows) {
      if (row.workload != job.workload) continue;
      if (first == nullptr) first = &row;
      table.add_row({row.name, devices_text(row.device, row.device_count), format_seconds(row.seconds),
                     row.cost ? format_dollars(*row.cost) : "-", format_figure(row.speedup) + "x",
                     marks_of(row)});
      remarks += remarks_on(row, *first);
    }
    text += printable(fmt::format("{}{}{}, at measured rates", job.workload.value_or(""),
                                  job.workload ? ": " : "", job.work));
    text += "\n\n" + table.to_text() + "\n";
  }
  for (const std::string& note : comparison.notes) remarks += wrap(note);
  if (remarks.empty()) text.pop_back();
  return text + remarks;
}

}  // namespace trainfare::report
