#include "base/json.h"
#include "plan/planner.h"

namespace trainfare::plan {

void fields(const Option& option, auto field) {
  field("provider", option.provider);
  field("instance", option.instance);
  field("region", option.region);
  field("market", option.market);
  field("device", option.device);
  field("device_count", option.device_count);
  field("source", std::string(option.is_measured ? "measured" : "predicted"));
  field("seconds_per_step", option.step.seconds);
  field("seconds_per_step_low", option.step.low);
  field("seconds_per_step_high", option.step.high);
  field("seconds", option.total.seconds);
  field("seconds_low", option.total.low);
  field("seconds_high", option.total.high);
  field("price_per_hour", option.price_per_hour);
  field("price_date", option.price_date);
  field("cost", option.cost_of(option.total.seconds));
  field("cost_low", option.cost_of(option.total.low));
  field("cost_high", option.cost_of(option.total.high));
}

void fields(const Plan& plan, auto field) {
  field("name", plan.name);
  field("steps", plan.steps);
  field("examples_per_step", plan.examples_per_step);
  field("precision", plan.precision);
  field("options", plan.options);
  field("notes", plan.notes);
}

std::string to_json(const Plan& plan) { return json::to_text(plan) + "\n"; }

}  // namespace trainfare::plan
