#include "record/work.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/units.h"

namespace trainfare::record {
namespace {

std::optional<double> examples_in_a_step(const RunRecord& run, const JobSize& size) {
  const auto examples = run.work.step_unit == StepUnit::epoch && size.dataset_size
                            ? size.dataset_size
                            : run.work.examples_per_step;
  return examples ? std::optional(static_cast<double>(*examples)) : std::nullopt;
}

std::optional<double> steps_in_an_epoch(const RunRecord& run, const JobSize& size) {
  if (run.work.step_unit == StepUnit::epoch) return 1;
  const std::optional<double> batch = examples_in_a_step(run, size);
  if (size.dataset_size && batch) return static_cast<double>(*size.dataset_size) / *batch;
  if (run.work.steps_per_epoch) return static_cast<double>(*run.work.steps_per_epoch);
  return run.work.dataset_size && batch ? std::optional(static_cast<double>(*run.work.dataset_size) / *batch)
                                        : std::nullopt;
}

double own_steps_per_step(const RunRecord& run, const RunRecord& first, const JobSize& size,
                          std::vector<std::string>& notes) {
  const auto note = [&](const std::string& text) {
    if (std::ranges::find(notes, text) == notes.end()) notes.push_back(text);
  };
  const bool are_both_updates = run.work.counts_updates() && first.work.counts_updates();
  const bool is_one_unit = run.work.counts_in(first.work.step_unit);
  const bool can_convert =
      run.work.step_unit != StepUnit::environment_step && first.work.step_unit != StepUnit::environment_step;
  const auto examples = examples_in_a_step(run, size);
  const auto first_examples = examples_in_a_step(first, size);
  const auto epoch = steps_in_an_epoch(run, size);
  const auto first_epoch = steps_in_an_epoch(first, size);

  std::optional<double> ratio;
  if (can_convert && examples && first_examples) ratio = *first_examples / *examples;
  if (can_convert && !ratio && epoch && first_epoch) ratio = *epoch / *first_epoch;
  if (!ratio && !is_one_unit) {
    throw BadInput("{} counts in units of '{}' and {} in '{}'{}", first.name, first.work.step_unit, run.name,
                   run.work.step_unit,
                   can_convert ? "; to convert them, measure with --batch and give --dataset-size"
                               : ", which cannot be converted");
  }
  if (!is_one_unit) {
    note(fmt::format("{} counts in units of '{}': {} of them match one {} of {}.", run.name,
                     run.work.step_unit, format_figure(ratio.value_or(1)), first.work.step_unit, first.name));
  } else if (are_both_updates && ratio.value_or(1) != 1) {
    note(
        "Batch sizes differ, so the work is equal in examples. A larger global batch need not reach the same "
        "accuracy on them.");
  } else if (are_both_updates && !ratio &&
             (examples || first_examples || run.hardware.device_count != first.hardware.device_count)) {
    note("A batch size is unknown, so steps are taken to be equal; measure with --batch if they are not.");
  }
  return ratio.value_or(1);
}

}  // namespace

double steps_in(const JobSize& size, const RunRecord& run) {
  if (size.steps) return static_cast<double>(*size.steps);
  if (size.tokens) {
    if (!run.work.tokens_per_step)
      throw BadInput("--tokens needs a profile of a language model, which {} is not; use --steps", run.name);
    return static_cast<double>(*size.tokens) / static_cast<double>(*run.work.tokens_per_step);
  }
  const std::optional<double> examples = examples_in_a_step(run, size);
  if (size.examples && examples) return static_cast<double>(*size.examples) / *examples;
  if (const auto epoch = steps_in_an_epoch(run, size); size.epochs && epoch) return *size.epochs * *epoch;
  if (run.work.step_unit == StepUnit::epoch || examples) {
    throw BadInput("--{} needs --dataset-size, which {} does not record", size.epochs ? "epochs" : "examples",
                   run.name);
  }
  throw BadInput(
      "the batch size of {} is unknown, so give the job's size with --steps, or measure it with --batch",
      run.name);
}

std::optional<double> steps_in_job(const RunRecord& run) {
  const std::optional<double> whole =
      run.work.total_steps ? std::optional(static_cast<double>(*run.work.total_steps)) : std::nullopt;
  if (run.provenance.timed_by != TimedBy::stopwatch || !run.timing.seconds_per_step) return whole;
  const double timed =
      (run.timing.seconds - run.timing.startup_seconds.value_or(0)) / *run.timing.seconds_per_step;
  const bool was_rounded = whole && std::abs(timed - *whole) > 1e-9 * timed && std::abs(timed - *whole) < 1;
  return timed > 0 && (whole ? was_rounded : run.work.step_unit == StepUnit::epoch) ? timed : whole;
}

EqualWork equal_work(const std::vector<RunRecord>& runs, const JobSize& size) {
  const RunRecord& first = runs.at(0);
  EqualWork work;
  for (const RunRecord& run : runs) {
    if (!run.timing.seconds_per_step && run.has_true_time())
      throw BadInput("{} has no step time yet; let it run for a few steps", run.name);
    if (run.work.is_warming_up()) {
      work.notes.push_back(
          fmt::format("{} has not begun to learn, so its steps are several times too quick; time it with "
                      "`trainfare bench`, or train it past step {}.",
                      run.name, format_count(run.work.warmup_steps.value_or(0))));
    }
    work.own_steps_per_step.push_back(own_steps_per_step(run, first, size, work.notes));
  }
  work.is_a_guess = !size.is_given() && !steps_in_job(first);
  work.steps = size.is_given() ? steps_in(size, first) : steps_in_job(first).value_or(1000);
  if (work.is_a_guess) {
    work.notes.push_back(fmt::format(
        "The job's length is unknown, so figures are per {}; give --steps, --epochs or --examples.",
        work_text(work.steps, first)));
  }
  return work;
}

std::string work_text(double steps, StepUnit unit) {
  const bool shows_fraction = steps < (unit == StepUnit::epoch ? 100 : 10) && steps != std::round(steps);
  const char* plural = steps == 1 ? "" : unit == StepUnit::batch ? "es" : "s";
  return fmt::format(
      "{} {}{}", shows_fraction ? format_figure(steps) : format_count(std::llround(std::min(steps, 9e18))),
      unit, plural);
}

std::string work_text(double steps, const RunRecord& run) {
  const std::optional<std::int64_t> batch =
      run.work.counts_updates() ? run.work.examples_per_step : std::nullopt;
  return work_text(steps, run.work.step_unit) + (batch ? " of " + format_count(*batch) : "");
}

}  // namespace trainfare::record
