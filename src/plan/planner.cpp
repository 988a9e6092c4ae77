#include "plan/planner.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace trainfare::plan {
namespace {

using record::RunRecord;

// For a run with no --price, which is taken to be on the user's own machine.
constexpr double kOwnMachineKilowatts = 0.1;
constexpr double kDollarsPerKilowattHour = 0.2;

double steps_of(const JobSize& size, const RunRecord& run, std::vector<std::string>& notes) {
  if (size.steps) return static_cast<double>(*size.steps);
  if (!size.examples && !size.epochs) {
    if (!run.total_steps)
      notes.emplace_back("The job's length is unknown, so figures are per 1,000 steps; give --steps.");
    return static_cast<double>(run.total_steps.value_or(1000));
  }
  if (!run.examples_per_step)
    throw BadInput("the batch size of {} is unknown, so give the job's size with --steps", run.name);
  const auto batch = static_cast<double>(*run.examples_per_step);
  if (size.examples) return static_cast<double>(*size.examples) / batch;
  const auto dataset_size = size.dataset_size ? size.dataset_size : run.dataset_size;
  if (!dataset_size) throw BadInput("--epochs needs --dataset-size, which {} does not record", run.name);
  return size.epochs.value_or(0) * static_cast<double>(*dataset_size) / batch;
}

void check_comparable(const RunRecord& run, const RunRecord& first) {
  if (!run.seconds_per_step) throw BadInput("{} has no step time yet; let it run for a few steps", run.name);
  if (run.step_unit != first.step_unit) {
    throw BadInput("{} counts in units of '{}' and {} in '{}'; plan them apart", first.name, first.step_unit,
                   run.name, run.step_unit);
  }
  if (run.job && first.job && run.job->workload != first.job->workload) {
    throw BadInput("{} is {} and {} is {}; a plan is for one job", first.name, first.job->workload, run.name,
                   run.job->workload);
  }
}

StepTime scaled(const StepTime& time, double factor, double offset = 0) {
  return {(time.seconds * factor) + offset, (time.low * factor) + offset, (time.high * factor) + offset};
}

class Planner {
 public:
  Planner(const std::vector<RunRecord>& runs, double steps) : runs_(&runs), steps_(steps) {}

  [[nodiscard]] Option measured(const RunRecord& run) const {
    const double seconds = run.seconds_per_step.value_or(0);
    const StepTime step{seconds, run.seconds_per_step_low.value_or(seconds),
                        run.seconds_per_step_high.value_or(seconds)};
    return timed({.device = run.device.value_or("unknown"), .device_count = run.device_count, .is_measured = true}, step, run);
  }

  // Nothing if no run was on this device and none has operations to predict from.
  [[nodiscard]] std::optional<Option> on(const devices::Device& device) const {
    for (const RunRecord& run : *runs_) {
      if (run.device == device.id && run.device_count == 1) return measured(run);
    }
    for (const RunRecord& run : *runs_) {
      if (run.operations.empty()) continue;
      const StepTime step = predict_step(run.operations, run.precision.value_or("fp32"), device);
      // A faster device does not prepare input any sooner.
      const double floor = run.input_seconds_per_step.value_or(0);
      return timed({.device = device.id},
                   {std::max(step.seconds, floor), std::max(step.low, floor), std::max(step.high, floor)},
                   run);
    }
    return std::nullopt;
  }

 private:
  // `step` is a step of `run`, whose batch may differ from the first run's.
  [[nodiscard]] Option timed(Option option, const StepTime& step, const RunRecord& run) const {
    const std::optional<std::int64_t>& batch = runs_->front().examples_per_step;
    const double own_steps_per_step =
        batch && run.examples_per_step
            ? static_cast<double>(*batch) / static_cast<double>(*run.examples_per_step)
            : 1;
    option.step = scaled(step, own_steps_per_step);
    // Pauses keep their share: most are evaluation, which speeds up as the step does.
    const double with_pauses =
        1 + (run.pause_seconds_per_step.value_or(0) / run.seconds_per_step.value_or(1));
    option.total = scaled(option.step, steps_ * with_pauses, run.startup_seconds.value_or(0));
    return option;
  }

  const std::vector<RunRecord>* runs_;
  double steps_;
};

// An instance's name stands for its device.
const devices::Device& device_named(const std::string& name, const std::vector<Offer>& offers) {
  for (const Offer& offer : offers) {
    if (letters_and_digits(offer.instance) == letters_and_digits(name)) return devices::require(offer.device);
  }
  return devices::require(name);
}

void add_notes(Plan& plan, const std::vector<RunRecord>& runs) {
  if (std::ranges::all_of(plan.options, &Option::is_measured)) {
    plan.notes.emplace_back("No run lists its operations, so no other device can be predicted.");
  } else {
    plan.notes.emplace_back(
        "Predictions come from each operation's arithmetic, memory traffic and launch, at assumed "
        "efficiencies: "
        "a range runs from a fused program to an eager framework, and a TPU's is wider still.");
  }
  std::vector<std::string> dates;
  for (const Option& option : plan.options) {
    if (option.price_date) dates.push_back(*option.price_date);
  }
  if (!dates.empty()) {
    plan.notes.push_back(
        fmt::format("Prices are US on-demand list prices of {} to {}. Set-up time, billing minimums, storage "
                    "and egress are left out.",
                    std::ranges::min(dates), std::ranges::max(dates)));
  }
  if (std::ranges::any_of(runs, [](const RunRecord& run) { return !run.price_per_hour; })) {
    plan.notes.push_back(
        fmt::format("A run with no --price is costed as electricity: {:g} W at ${:.2f} a kWh.",
                    kOwnMachineKilowatts * 1000, kDollarsPerKilowattHour));
  }
}

}  // namespace

Plan make_plan(const Request& request, const std::vector<Offer>& offers) {
  const RunRecord& first = request.runs.at(0);
  for (const RunRecord& run : request.runs) check_comparable(run, first);
  Plan plan{.name = first.job ? first.job->workload : first.name,
            .examples_per_step = first.examples_per_step,
            .precision = first.precision};
  plan.steps = steps_of(request.size, first, plan.notes);
  const Planner planner(request.runs, plan.steps);

  for (const RunRecord& run : request.runs) {
    Option& option = plan.options.emplace_back(planner.measured(run));
    option.provider = "local";
    option.instance = run.name;
    option.price_per_hour = run.price_per_hour.value_or(kOwnMachineKilowatts * kDollarsPerKilowattHour);
  }
  for (const Offer& offer : offers) {
    auto option = planner.on(devices::require(offer.device));
    if (!option) continue;
    option->provider = offer.provider;
    option->instance = offer.instance;
    option->region = offer.region;
    option->market = "on-demand";
    option->price_per_hour = offer.price_per_hour;
    option->price_date = offer.price_date;
    plan.options.push_back(std::move(*option));
  }
  std::ranges::stable_sort(plan.options.begin() + std::ssize(request.runs), plan.options.end(), {},
                           [](const Option& option) { return option.cost_of(option.total.seconds); });

  for (const std::string& name : request.devices) {
    const devices::Device& device = device_named(name, offers);
    const auto is_its_row = [&](const Option& option) {
      return option.device == device.id && option.device_count == 1;
    };
    if (std::ranges::any_of(plan.options, is_its_row)) continue;
    const auto option = planner.on(device);
    if (!option) throw BadInput("cannot predict {}: no run lists its operations", device.id);
    plan.options.push_back(*option);
  }
  add_notes(plan, request.runs);
  return plan;
}

}  // namespace trainfare::plan
