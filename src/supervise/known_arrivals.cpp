#include "supervise/known_arrivals.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "devices/catalog.h"
#include "supervise/identity/job_code.h"

namespace trainfare::supervise {
namespace {

namespace fs = std::filesystem;
using record::RunRecord;

// The key comes from a store, which anyone may have written.
fs::path folder_of(const std::string& measurement) {
  return cache_folder() / "arrivals" / letters_and_digits(measurement);
}

// Variables and absolute paths belong to the other machine.
bool has_same_code(const RunRecord& arrival) {
  const record::Identity then = arrival.provenance.identity.value_or(record::Identity{});
  std::vector<std::string> paths;
  std::set<std::pair<std::string, std::string>> unmatched;
  for (const record::CodeFile& file : then.code) {
    if (file.path.starts_with('$') || file.path.starts_with('/') || file.path.starts_with("..")) continue;
    paths.push_back(file.path);
    unmatched.emplace(file.path, file.checksum);
  }
  record::Identity now;
  note_code(now, paths, fs::current_path() / then.checkpoints);
  for (const record::CodeFile& file : now.code) unmatched.erase({file.path, file.checksum});
  return unmatched.empty();
}

// A log may count batches or epochs where the probe counted updates. One command's two lengths settle that.
std::optional<double> own_steps_per_step(const RunRecord& arrival, const RunRecord& first) {
  const std::optional<double> own_total = arrival.work.total_steps;
  const std::optional<double> total = first.work.total_steps;
  if (first.provenance.software && own_total && total) {
    // A job that has stopped early by its own rule takes its last step for its length.
    const bool may_be_cut = arrival.status == record::Status::finished && own_total != total;
    return may_be_cut ? std::nullopt : std::optional(*own_total / *total);
  }
  return arrival.work.counts_in(first.work.step_unit) ? std::optional(1.0) : std::nullopt;
}

RunRecord as_run_of(const RunRecord& first, const RunRecord& arrival, double own_steps) {
  RunRecord run{
      .format = arrival.format,
      .name = fmt::format("{} as launched on {}", arrival.name, arrival.provenance.started_at.substr(0, 10)),
      .status = arrival.status,
      .provenance = arrival.provenance,
      .hardware = arrival.hardware,
      .work = first.work,
      .planned = arrival.planned};
  for (const auto figure : {&record::Timing::seconds_per_step, &record::Timing::seconds_per_step_low,
                            &record::Timing::seconds_per_step_high, &record::Timing::input_seconds_per_step,
                            &record::Timing::pause_seconds_per_step}) {
    if (const std::optional<double> seconds = arrival.timing.*figure)
      run.timing.*figure = *seconds * own_steps;
  }
  return run;
}

}  // namespace

void remember_arrival(const RunRecord& run, std::vector<std::string>& warnings) {
  const devices::Device* device = devices::find(run.hardware.device.value_or(""));
  const std::string measurement = run.planned.value_or(record::Planned{}).measurement.value_or("");
  if (measurement.empty() || device == nullptr || !run.timing.seconds_per_step || !has_cache_folder()) return;
  const std::string name =
      fmt::format("{}x{}.json", run.hardware.device_count, letters_and_digits(device->id));
  try {
    make_folder(folder_of(measurement));
    write_file_atomically(folder_of(measurement) / name, bytes_of(record::to_brief_json(run)));
  } catch (const Error& error) {
    warnings.push_back(fmt::format("the next plan will not know this job's speed: {}", error.what()));
  }
}

std::vector<RunRecord> arrivals_for(const std::vector<RunRecord>& runs) {
  if (!has_cache_folder()) return {};
  const RunRecord& first = runs.front();
  std::error_code has_none;
  const std::set<fs::path> files(fs::directory_iterator(folder_of(first.measurement_key()), has_none), {});
  std::vector<RunRecord> arrivals;
  for (const fs::path& file : files) {
    if (!record::looks_like_a_record(file) || file.extension() != ".json") continue;
    const RunRecord arrival = record::load(file);
    const bool is_covered = std::ranges::any_of(runs, [&](const RunRecord& run) {
      return run.has_true_time() && run.hardware.device == arrival.hardware.device &&
             run.hardware.device_count == arrival.hardware.device_count &&
             run.provenance.command == record::Command::run;
    });
    const std::optional<double> own_steps = own_steps_per_step(arrival, first);
    if (!is_covered && own_steps && has_same_code(arrival))
      arrivals.push_back(as_run_of(first, arrival, *own_steps));
  }
  return arrivals;
}

}  // namespace trainfare::supervise
