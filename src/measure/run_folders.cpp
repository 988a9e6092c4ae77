#include "measure/run_folders.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "devices/catalog.h"
#include "record/step_trace.h"

namespace trainfare::measure {
namespace {

namespace fs = std::filesystem;
using record::RunRecord;

// A run's folder or its run.json, rather than a log.
bool is_run(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return fs::exists(path / record::kFileName, ignored);
  return path.filename() == record::kFileName ||
         (fs::is_regular_file(path, ignored) && record::looks_like_a_record(path));
}

// The run at `path`, or those in a folder such as `bench` writes. Empty for a log.
std::vector<fs::path> records_at(const fs::path& path) {
  if (is_run(path)) return {path};
  std::vector<fs::path> paths;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, ignored)) {
    if (entry.is_directory(ignored) && is_run(entry.path())) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

// What a folder holds already. A record that cannot be read is still somebody's.
std::optional<RunRecord> run_in(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::exists(folder / record::kFileName, ignored)) return std::nullopt;
  try {
    return record::load(folder);
  } catch (const BadInput&) {
    return RunRecord{};
  }
}

}  // namespace

void complete(RunRecord& run, const Options& options, bool describes_logs) {
  const auto fill = [&](const char* option, const auto& given, auto& own) {
    if (given && own && own != given && !describes_logs) {
      throw BadInput("{} says how a job ran, and {} records {}{}", option, run.name, *own,
                     std::string_view(option) == "--on" ? "; --device adds a row for another device" : "");
    }
    if (!own) own = given;
  };
  // A label that names no device can be corrected.
  if (options.device && !devices::find_machine(run.hardware.device.value_or("")) && !describes_logs)
    run.hardware.device.reset();
  if (!run.hardware.device && options.device_count) run.hardware.device_count = *options.device_count;
  std::optional<std::int64_t> count = run.hardware.device_count;
  fill("--on", options.device, run.hardware.device);
  fill("--count", options.device_count, count);
  // A profile from a CPU can be planned in another precision.
  if (options.precision && !run.operations.empty() &&
      (run.hardware.device == "cpu" || !run.has_true_time()) && !describes_logs)
    run.work.precision.reset();
  fill("--precision", options.precision, run.work.precision);
  if (options.price_per_hour && (!run.spending.price_per_hour || !describes_logs))
    run.spending.price_per_hour = options.price_per_hour;
  if (options.batch_per_device && run.work.counts_updates()) {
    fill("--batch", std::optional(*options.batch_per_device * run.hardware.device_count),
         run.work.examples_per_step);
  }
}

std::vector<RunRecord> gather_runs(const std::vector<std::string>& paths, const Options& options,
                                   const std::function<void(const RunRecord&)>& on_log_read) {
  const bool has_logs =
      std::ranges::any_of(paths, [](const std::string& path) { return records_at(path).empty(); });
  std::vector<RunRecord> runs;
  for (const std::string& path : paths) {
    const std::vector<fs::path> records = records_at(path);
    if (records.empty()) on_log_read(runs.emplace_back(measure_file(path, options)));
    for (const fs::path& found : records) {
      RunRecord& run = runs.emplace_back(record::load_with_trace(found));
      // A benchmark's runs go by the name of the folder that holds them all.
      if (found != path && run.provenance.command == record::Command::bench)
        run.name = record::name_of_folder(path);
      complete(run, options, has_logs);
    }
  }
  return runs;
}

fs::path default_folder_for(const RunRecord& run, bool is_from_a_file) {
  std::string name = printable(run.name).substr(0, 100);
  std::ranges::replace(name, '/', '-');
  if (name.empty() || name.starts_with('.')) name.insert(0, "run");
  for (int number = 1;; ++number) {
    fs::path folder = fs::path("runs") / (number == 1 ? name : fmt::format("{}-{}", name, number));
    const std::optional<RunRecord> earlier = run_in(folder);
    if (!earlier || (is_from_a_file && earlier->provenance.source == run.provenance.source &&
                     earlier->timing.seconds_per_step == run.timing.seconds_per_step))
      return folder;
  }
}

void check_folder(const fs::path& folder) {
  if (const auto earlier = run_in(folder); earlier && earlier->provenance.command != record::Command::measure)
    throw BadInput("{} holds a run that measure did not make; choose another --out", folder.string());
}

void save_measurement(const RunRecord& run, const fs::path& folder) {
  make_folder(folder);
  record::save_trace(run, folder);
  record::save(run, folder);
}

}  // namespace trainfare::measure
