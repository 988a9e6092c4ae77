#include "report/run_text.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "report/table.h"

namespace trainfare::report {
namespace {

using record::RunRecord;

std::string gigaflops_text(const RunRecord& run) {
  return format_figure(static_cast<double>(run.flops_per_step.value_or(0)) /
                       run.seconds_per_step.value_or(1) / 1e9);
}

void add_results(Table& table, const RunRecord& run) {
  if (run.accuracy && run.test_examples && !run.curve.empty()) {
    const double standard_error =
        std::sqrt(*run.accuracy * (1 - *run.accuracy) / static_cast<double>(*run.test_examples));
    const std::int64_t step = run.curve.back().step;
    table.add_row({"accuracy", fmt::format("{:.2f}% ± {:.2f} on {} test images{}", *run.accuracy * 100,
                                           standard_error * 100, format_count(*run.test_examples),
                                           step == run.steps ? "" : ", at step " + format_count(step))});
  }
  if (run.top5_accuracy) table.add_row({"top 5", fmt::format("{:.2f}%", *run.top5_accuracy * 100)});
  if (!run.unreadable_images.empty()) {
    table.add_row({"skipped", fmt::format("{} unreadable image{}, named in run.json",
                                          format_count(std::ssize(run.unreadable_images)),
                                          run.unreadable_images.size() > 1 ? "s" : "")});
  }
  if (run.reward && run.score) {
    table.add_row({"reward", fmt::format("{} an episode, a game score of {}, while exploring",
                                         format_figure(*run.reward), format_figure(*run.score))});
  }
  if (run.loss && run.first_loss) {
    table.add_row({"loss", fmt::format("{:.3g}, from {:.3g} at the first step", *run.loss, *run.first_loss)});
  }
  if (run.target_accuracy && run.steps_to_target && run.seconds_to_target) {
    table.add_row(
        {"target",
         with_cost(fmt::format("{:g}%{} reached at step {}, after {}", *run.target_accuracy * 100,
                               run.target_metric == record::kTop5 ? " top-5" : "",
                               format_count(*run.steps_to_target), format_seconds(*run.seconds_to_target)),
                   run.cost_to_target)});
  }
}

void add_timing(Table& table, const RunRecord& run) {
  if (const auto seconds = run.seconds_per_step) {
    table.add_row(
        {"step rate", fmt::format("{} steps/s ({} a step, {} GFLOP/s), measured", format_figure(1 / *seconds),
                                  format_seconds(*seconds), gigaflops_text(run))});
    if (run.environment_seconds_per_step) {
      table.add_row(
          {"emulator", fmt::format("{} of each step", format_seconds(*run.environment_seconds_per_step))});
    }
    if (run.warmup_seconds_per_step && !run.is_warming_up()) {
      table.add_row(
          {"warm-up", fmt::format("{} steps/s for {} steps", format_figure(1 / *run.warmup_seconds_per_step),
                                  format_count(run.warmup_steps.value_or(0)))});
    }
    table.add_row({"limited by", fmt::format("{}; preparing input takes {:.1f}% of a step",
                                             run.bottleneck.value_or("unknown"),
                                             100 * run.input_seconds_per_step.value_or(0) / *seconds)});
  }
  if (run.communication_seconds_per_step && run.seconds_per_step) {
    table.add_row({"ranks", fmt::format("{}, which wait for each other {:.1f}% of a step", run.device_count,
                                        100 * *run.communication_seconds_per_step / *run.seconds_per_step)});
  }
  const std::string stretches = run.stretches > 1 ? fmt::format(" over {} stretches", run.stretches) : "";
  table.add_row({"time", with_cost(format_seconds(run.seconds) + stretches, run.cost)});
  table.add_row({"of which", fmt::format("start-up {}, evaluation {}, saving {}",
                                         format_seconds(run.startup_seconds.value_or(0)),
                                         format_seconds(run.evaluation_seconds.value_or(0)),
                                         format_seconds(run.checkpoint_seconds.value_or(0)))});
  if (run.interruptions > 0) table.add_row({"interrupted", interruptions_text(run)});
}

}  // namespace

std::string with_cost(const std::string& text, const std::optional<double>& cost) {
  return cost ? fmt::format("{}, {}", text, format_dollars(*cost)) : text;
}

std::string devices_text(const std::optional<std::string>& device, std::int64_t count) {
  if (count == 1) return device.value_or("unknown");
  return device ? fmt::format("{} x {}", count, *device) : fmt::format("{} devices", count);
}

std::string machine_text(const RunRecord& run) {
  if (!run.machine) return printable(devices_text(run.device, run.device_count));
  if (run.machine->instruction_set.starts_with("PJRT"))
    return printable(fmt::format("{}, through {}",
                                 devices_text(run.machine->gpu.value_or(run.machine->cpu), run.device_count),
                                 run.machine->instruction_set));
  return printable(fmt::format("{}, {}{} thread{}, {}", run.machine->cpu,
                               run.device_count > 1 ? fmt::format("{} ranks of ", run.device_count) : "",
                               run.machine->threads, run.machine->threads == 1 ? "" : "s",
                               run.machine->instruction_set));
}

std::string progress_text(const RunRecord& run, double steps_per_second, double seconds_left) {
  return fmt::format("{}/{}{}{}{} {} steps/s ETA {}", format_count(run.steps),
                     format_count(run.total_steps.value_or(0)),
                     run.loss ? fmt::format(" loss {:.3g}", *run.loss) : "",
                     run.reward ? " reward " + format_figure(*run.reward) : "",
                     run.accuracy ? fmt::format(" acc {:.1f}%", *run.accuracy * 100) : "",
                     format_figure(steps_per_second), format_seconds(seconds_left));
}

std::string run_summary(const RunRecord& run) {
  Table table({{}, {}});
  add_results(table, run);
  add_timing(table, run);
  return fmt::format("{} {} after {} steps\n{}", printable(run.job ? run.job->workload : run.name),
                     run.status, format_count(run.steps), table.to_text());
}

std::string bench_table(const std::vector<RunRecord>& runs) {
  constexpr auto kRight = Table::Align::right;
  Table table({{"workload"},
               {"batch", kRight},
               {"step", kRight},
               {"steps/s", kRight},
               {"GFLOP/s", kRight},
               {"full job", kRight},
               {"projected", kRight}});
  for (const RunRecord& run : runs) {
    const double seconds = run.seconds_per_step.value_or(0);
    const std::int64_t steps = run.total_steps.value_or(0);
    const double job_seconds = seconds * static_cast<double>(steps);
    table.add_row({run.name, format_count(run.examples_per_step.value_or(0)), format_seconds(seconds),
                   format_figure(1 / seconds), gigaflops_text(run), format_count(steps) + " steps",
                   with_cost(format_seconds(job_seconds), run.cost_of(job_seconds))});
  }
  return fmt::format(
      "trainfare's engine in {} on {}\n\n{}\n{}", runs.at(0).precision.value_or(""), machine_text(runs.at(0)),
      table.to_text(),
      wrap("Steps are measured, input preparation included; a projection leaves out evaluation and saving. "
           "Another framework will differ. GFLOP/s counts the arithmetic of direct convolutions, so it can "
           "exceed the processor's peak where the engine does less."));
}

}  // namespace trainfare::report
