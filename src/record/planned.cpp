#include "record/planned.h"

#include "base/checksum.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/text.h"
#include "record/run_record.h"

namespace trainfare::record {

std::string to_argument(const Planned& planned) {
  return std::string(trimmed(json::to_sparse_line(planned)));
}

Planned planned_from(std::string_view argument) {
  auto planned = json::from_text<Planned>(argument);
  if (planned.deadline && !seconds_until(*planned.deadline))
    throw BadInput("needs a \"deadline\" in UTC, as 2027-01-31T18:00:00Z");
  for (const auto figure : {&Planned::steps, &Planned::seconds_per_step, &Planned::budget}) {
    if ((planned.*figure).value_or(1) <= 0)
      throw BadInput(R"(needs "steps", "seconds_per_step" and "budget" to be above zero)");
  }
  return planned;
}

std::optional<double> RunRecord::steps_left() const {
  std::optional<double> total = work.total_steps;
  if (!total && planned && work.counts_in(planned->step_unit)) total = planned->steps;
  return total ? std::optional(std::max(0.0, *total - static_cast<double>(work.steps))) : std::nullopt;
}

// A command's time differs a little whenever it is measured, and so do the FLOPs of batches that vary.
std::string RunRecord::measurement_key() const {
  const std::string text =
      provenance.software ? fmt::format("{} {} {} {:.1e}", provenance.software->command,
                                        work.parameters.value_or(0), work.examples_per_step.value_or(0),
                                        static_cast<double>(work.flops_per_step.value_or(0)))
                          : fmt::format("{} {} {} {}", name, hardware.device.value_or(""),
                                        timing.seconds_per_step.value_or(0), work.flops_per_step.value_or(0));
  return checksum(bytes_of(text)).substr(0, 16);
}

}  // namespace trainfare::record
