#pragma once

// What a plan expected of a launched job. `launch` hands it to `run`, and the run's record keeps it.

#include <concepts>

#include "record/parts.h"

namespace trainfare::record {

struct Planned {
  // Names the measurement that the plan rests on, unless this job differs from the measured one.
  std::optional<std::string> measurement;
  std::string device;
  std::int64_t device_count = 1;
  std::optional<double> price_per_hour;
  StepUnit step_unit = StepUnit::step;
  std::optional<double> steps;
  std::optional<double> seconds_per_step;
  std::optional<double> seconds;
  std::optional<double> cost;  // Of the machine's hours.

  // A job that would break one of these stops as soon as that is clear.
  std::optional<double> budget;
  std::optional<std::string> deadline;  // In UTC.
  std::optional<std::string> overrun;   // Which it would break, and by how much.
};

// For base/json.h.
template <class P>
  requires std::same_as<std::remove_const_t<P>, Planned>
void fields(P& planned, auto field) {
  field("measurement", planned.measurement);
  field("device", planned.device);
  field("device_count", planned.device_count);
  field("price_per_hour", planned.price_per_hour);
  field("step_unit", planned.step_unit);
  field("steps", planned.steps);
  field("seconds_per_step", planned.seconds_per_step);
  field("seconds", planned.seconds);
  field("cost", planned.cost);
  field("budget", planned.budget);
  field("deadline", planned.deadline);
  field("overrun", planned.overrun);
}

// As JSON on one line.
std::string to_argument(const Planned& planned);
// Throws BadInput.
Planned planned_from(std::string_view argument);

}  // namespace trainfare::record
