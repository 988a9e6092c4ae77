#include "engine/train/bench.h"

#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "record/step_trace.h"

namespace trainfare::train {

BenchResult bench(const BenchOptions& options, Observer& observer) {
  const double began_at = monotonic_seconds();
  Setup setup = options.setup;
  setup.is_a_bench = true;
  Session session(setup);
  const FolderLock lock(options.folder, FolderLock::IfTaken::refuse);
  if (std::filesystem::exists(options.folder / record::kFileName) &&
      record::load(options.folder).provenance.command != record::Command::bench) {
    throw BadInput("{} holds a run that is no benchmark; choose another --out", options.folder.string());
  }
  session.initialize();

  record::RunRecord run{.name = session.definition().name,
                        .provenance = {.command = record::Command::bench},
                        .sessions = {.count = 1},
                        .warnings = session.warnings()};
  session.describe(run);
  run.work.total_steps = session.recipe().steps;
  observer.started(run, options.folder);
  for (const std::string& warning : run.warnings) observer.warned(warning);

  run.timing.startup_seconds = monotonic_seconds() - began_at;
  const auto advance_towards = [&](std::int64_t last_step) {
    for (const std::optional<float> loss : session.advance(run.work.steps, last_step - run.work.steps))
      run.note_step(loss);
    // Kernels that skip zeros would race through such steps.
    if (!std::isfinite(run.quality.loss.value_or(0)))
      throw Error("the loss is not finite after {} steps, so their time would mean nothing", run.work.steps);
    observer.stepped(run);
  };
  while (run.work.steps < session.recipe().warmup_steps) advance_towards(session.recipe().warmup_steps);
  const std::int64_t last_step = run.work.steps + options.most_steps;
  const double first_step_at = monotonic_seconds();
  do {
    advance_towards(last_step);
  } while (run.work.steps < last_step && monotonic_seconds() - first_step_at < options.seconds);

  run.status = record::Status::finished;
  run.timing.seconds = monotonic_seconds() - began_at;
  session.report_timing(run);
  run.derive_costs();
  record::save(run, options.folder);
  save_trace(run, options.folder);
  return {std::move(run), session.kernel_times()};
}

}  // namespace trainfare::train
