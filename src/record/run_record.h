#pragma once

// What is known of one training run, and its file.

#include <filesystem>
#include <memory>

#include "record/parts.h"
#include "record/planned.h"
#include "record/profile.h"

namespace trainfare::record {

inline constexpr int kFormat = 1;
inline constexpr std::string_view kFileName = "run.json";
inline constexpr std::string_view kSnapshotsName = "snapshots";  // Beside it, a job's local checkpoints.

struct RunRecord {
  int format = 0;
  std::string name;
  Status status = Status::interrupted;

  Provenance provenance;
  Hardware hardware;
  Work work;
  Timing timing;
  Sessions sessions;
  Quality quality;
  Target target;
  Usage usage;
  Spending spending;
  std::optional<Planned> planned;

  std::vector<std::string> warnings;
  std::vector<std::string> unreadable_images;  // Skipped, each as "NAME: CAUSE".

  std::optional<Profile> profile;
  std::vector<OperationSummary> operations;  // Of one step on one device.
  // What `operations` sums up. It has a file of its own: see record/step_trace.h.
  std::shared_ptr<const trace::Trace> trace;

  // Counts a step. The loss follows roughly the last 20, since one batch's loss is mostly noise.
  void note_step(std::optional<double> step_loss);
  // Tensors that hold no values take no time.
  [[nodiscard]] bool has_true_time() const { return !profile || !profile->is_of_shapes_only(); }
  // How many steady steps take as long as the job's first `count`.
  [[nodiscard]] double steady_steps_in(double count) const;
  // By the job's own length, or else by its plan's.
  [[nodiscard]] std::optional<double> steps_left() const;
  // The same for every measurement of one command, log or stopwatch time.
  [[nodiscard]] std::string measurement_key() const;
  // Works out cost and time to target from the totals, the curve and the price. As in DAWNBench, the target
  // is met at the first evaluation that reaches it, without interpolating.
  void derive_costs();
  // For a record from a checkpoint, or a new one, at the start of a session. `latest` is the last that was
  // heard of the run, which may be from after that checkpoint.
  void begin_session(const RunRecord& latest, std::optional<double> new_price_per_hour);
  // Takes what a log shows of the session that began when the record was `at_start`.
  void take_session(const RunRecord& at_start, const RunRecord& seen);
};

// For `started_at`.
std::string time_now();
std::string time_in(double seconds);
// Now, or a second after `earlier` if that is later. A job that is begun again must sort after the one that
// it replaces, whatever the machines' clocks say.
std::string time_after(const std::string& earlier);
// Nothing unless `time` is such a time.
std::optional<double> seconds_since(const std::string& time);
std::optional<double> seconds_until(const std::string& time);
// "a" for runs/a/, and the working folder's name for ".".
std::string name_of_folder(const std::filesystem::path& folder);

std::string to_json(const RunRecord& record);
// Without its long lists, to be sent often.
std::string to_brief_json(RunRecord record);
// Of two accounts of one run, the one that was given later.
std::optional<RunRecord> later_of(const std::optional<RunRecord>& one, const std::optional<RunRecord>& other);
// Whether the store's job takes the place of this machine's: they began apart, as after --restart, and the
// store's has work in it or began later.
bool is_replaced_by(const RunRecord& own, const RunRecord& stored, bool store_has_checkpoints);
// {"runs": [...]}
std::string to_json(const std::vector<RunRecord>& records);
// Throws BadInput, naming `origin`, unless the text is a plausible record of a known format.
RunRecord from_json(std::string_view text, const std::string& origin);

// `run` is a run's folder or its run.json.
std::filesystem::path file_of(const std::filesystem::path& run);
RunRecord load(const std::filesystem::path& run);
// By its start. False if it cannot be read.
bool looks_like_a_record(const std::filesystem::path& file);
void save(const RunRecord& record, const std::filesystem::path& folder);

}  // namespace trainfare::record
