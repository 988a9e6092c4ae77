#include "report/plan_text.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "report/table.h"

namespace trainfare::report {
namespace {

// Two significant digits: a prediction has no more.
std::string rough(double value) {
  return value >= 9.95 ? format_count(std::llround(value)) : fmt::format("{:.2g}", value);
}

// "12 s (4.1-48)", all in the unit that suits the middle figure.
std::string time_text(const plan::Option& option) {
  const plan::StepTime& time = option.total;
  if (option.is_measured) return format_seconds(time.seconds);
  constexpr auto kUnits =
      std::to_array<std::pair<const char*, double>>({{"days", 86400}, {"h", 3600}, {"min", 60}, {"s", 1}});
  const auto* unit = kUnits.begin();
  while (unit->second > 1 && time.seconds < 2 * unit->second) ++unit;
  return fmt::format("{} {} ({}-{})", rough(time.seconds / unit->second), unit->first,
                     rough(time.low / unit->second), rough(time.high / unit->second));
}

std::string machine_text(const plan::Option& option) {
  if (!option.provider) return "(no price listed)";
  // Azure's prefix says nothing, and the table has no room for it.
  std::string_view instance = option.instance ? std::string_view(*option.instance) : "";
  if (constexpr std::string_view kPrefix = "Standard_"; instance.starts_with(kPrefix))
    instance.remove_prefix(kPrefix.size());
  return fmt::format("{} {}", *option.provider, instance);
}

}  // namespace

std::string plan_text(const plan::Plan& plan) {
  constexpr auto kRight = Table::Align::right;
  Table table({{"machine"}, {"device"}, {"time (range)"}, {"cost", kRight}, {"source"}});
  for (const plan::Option& option : plan.options) {
    const std::optional<double> cost = option.cost_of(option.total.seconds);
    table.add_row(
        {machine_text(option),
         option.device_count > 1 ? fmt::format("{} x {}", option.device_count, option.device) : option.device,
         time_text(option), cost ? format_dollars(*cost) : "-",
         option.is_measured ? "measured" : "predicted"});
  }
  std::string text =
      printable(fmt::format("{}: {} steps{}{}", plan.name, format_count(std::llround(plan.steps)),
                            plan.examples_per_step ? " of " + format_count(*plan.examples_per_step) : "",
                            plan.precision ? " in " + *plan.precision : ""));
  text += "\n\n" + table.to_text() + "\n";
  for (const std::string& note : plan.notes) text += wrap(note);
  return text;
}

}  // namespace trainfare::report
