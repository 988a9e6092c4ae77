#include "supervise/open_job.h"

#include <algorithm>

#include "base/clock.h"
#include "base/units.h"
#include "measure/conclude.h"
#include "supervise/folder/output_list.h"
#include "supervise/identity/job_code.h"
#include "supervise/identity/run_folder.h"
#include "supervise/stored_job.h"

namespace trainfare::supervise {
namespace {

namespace fs = std::filesystem;
using record::RunRecord;

CheckpointFolder checked_folder(const RunOptions& options) {
  check_folders(options);
  if (options.finds_outputs) return CheckpointFolder(options.log_patterns);
  return {options.checkpoints, options.log_patterns};
}

// It holds copies of private files, and a download does not say which they are.
void make_private_folder(const fs::path& path) {
  make_folder(path);
  std::error_code has_no_modes;
  fs::permissions(path, fs::perms::owner_all, has_no_modes);
}

// Keeps each top-level file or folder that is undamaged.
std::optional<store::Checkpoint> whole_parts_of(store::Checkpoint checkpoint,
                                                const store::CheckpointStore& local) {
  const auto part_of = [](const store::Blob& blob) {
    return blob.name.substr(0, blob.name.find('/', kFilesPrefix.size()));
  };
  std::set<std::string> damaged;
  for (const store::Blob& blob : checkpoint.blobs) {
    if (!local.has(blob)) damaged.insert(part_of(blob));
  }
  std::erase_if(checkpoint.blobs, [&](const store::Blob& blob) { return damaged.contains(part_of(blob)); });
  return checkpoint.find(record::kFileName) != nullptr && !files_of(checkpoint).empty()
             ? std::optional(checkpoint)
             : std::nullopt;
}

}  // namespace

OpenJob::OpenJob(const RunOptions& options, const Console& console)
    : options_(&options),
      console_(&console),
      folder_(checked_folder(options)),
      identity_(options, options.finds_outputs ? folder_.path() / kStateName : folder_.path()),
      path_(choose_run_folder(options, identity_)),
      lock_(path_, FolderLock::IfTaken::refuse),
      claim_(path_, folder_),
      keeper_(path_ / record::kSnapshotsName, options.store,
              store::Home{folder_.path(), std::string(kFilesPrefix)}),
      saves_(options, console, folder_, keeper_, path_),
      run_(measure::begin_record(identity_.source(), record::name_of_folder(path_), options.job)),
      clock_start_(monotonic_seconds()) {
  run_.provenance.command = record::Command::run;
  folder_.keep_agents_files_in(path_);
  if (options.finds_outputs) find_earlier_outputs();
  const History history = options.restart ? discard_history() : find_history();
  begin_record(history);
  const bool has_given_files = prepare_folder(history);
  restore_log(history);
  if (options.finds_outputs) make_folder(path_ / kStateName);  // It is the script's TRAINFARE_CHECKPOINTS.
  // Only now, since the record's earlier state tells the next start what is still to be restored.
  claim_.renew();
  record::save(run_, path_);
  keeper_.local().large().clear_landing();
  if (!was_finished_ || !keeper_.is_stored(history.checkpoint))
    keeper_.start(history.checkpoint, to_brief_json(run()));
  try {
    // What a killed job left before its first checkpoint is worth a try, but is not known to be good.
    const bool may_be_torn =
        !history.checkpoint && history.own && history.own->status == record::Status::running;
    if (has_given_files && !was_finished_) saves_.commit_found_files(run(), !may_be_torn);
  } catch (const std::exception& error) {
    console.warn(
        fmt::format("the files in {} cannot be saved for now: {}", options.folder_in_words(), error.what()));
  }
}

void OpenJob::find_earlier_outputs() {
  for (const std::string_view name : {record::kSnapshotsName, kStateName, kLogFileName, record::kFileName})
    folder_.leave_out(path_ / name);
  for (const char* name : {"set-aside", ".lock", "run.json.trainfare.part"}) folder_.leave_out(path_ / name);
  if (options_->store && options_->store->is_folder()) folder_.leave_out(options_->store->folder());
  recall_outputs(folder_, path_ / record::kSnapshotsName);
  // --restart is to set these aside, once their checkpoint is gone.
  if (const auto saved = options_->restart ? keeper_.local().listed() : std::vector<store::Checkpoint>();
      !saved.empty())
    folder_.name_outputs_of(saved.front());
}

AgentBrief OpenJob::brief() const {
  std::string code = identity_.identity().command;
  for (const record::CodeFile& file : identity_.identity().code) code += file.checksum;
  return {folder_.path(),
          folder_.place_of(std::string(kStateName)),
          options_->finds_outputs,
          short_digest(code),
          options_->finds_outputs && !options_->is_same_job ? claim_.files_of_other_jobs(identity_)
                                                            : std::vector<std::string>(),
          options_->policy.signal};
}

bool OpenJob::has_a_saved_training() const {
  return std::ranges::any_of(saves_.tree(), [](const auto& file) { return is_a_ledger_entry(file.first); });
}

void OpenJob::name_outputs(const std::vector<Output>& outputs) {
  bool has_new = false;
  for (const Output& output : outputs) {
    const bool is_new = folder_.name_output(output.name);
    has_new |= is_new;
    // A file that was there before the job is never rolled back.
    if ((output.is_result || (is_new && output.was_there)) &&
        role_of(output.name, options_->log_patterns) == Role::checkpoint)
      folder_.take_for_results(output.name);
  }
  if (has_new) remember_outputs(folder_, path_ / record::kSnapshotsName);
}

void OpenJob::warn_once(const std::string& warning) {
  if (std::ranges::count(run_.warnings, warning) > 0) return;
  run_.warnings.push_back(warning);
  console_->warn(warning);
}

OpenJob::History OpenJob::discard_history() {
  const std::optional<std::string> stored = keeper_.stored_progress();
  run_.provenance.started_at =
      record::time_after(stored ? record::from_json(*stored, "the store").provenance.started_at : "");
  keeper_.clear();
  make_private_folder(path_ / record::kSnapshotsName);
  return {.has_begun_anew = true};
}

OpenJob::History OpenJob::find_history() {
  History history{.own = own_record()};
  std::optional<RunRecord>& own = history.own;
  std::optional<RunRecord> stored;
  if (const auto text = keeper_.stored_progress())
    refuse_other_job(stored.emplace(record::from_json(*text, "the store")),
                     keeper_.store_name().value_or(""));
  if (own && stored && record::is_replaced_by(*own, *stored, keeper_.store_has_checkpoints())) {
    store::SetAside aside(path_);
    for (const std::string_view name : {record::kSnapshotsName, kLogFileName}) aside.take(path_ / name, name);
    record::save(*own, aside.place_for(record::kFileName).parent_path());
    console_->warn(fmt::format("the store's job began apart from this machine's, which has moved to {}",
                               aside.path().string()));
    own.reset();
    history.has_begun_anew = true;
  }
  if (own && stored && own->provenance.started_at != stored->provenance.started_at) stored.reset();
  const bool has_run_elsewhere = stored && (!own || stored->sessions.count > own->sessions.count);
  if (own && !has_run_elsewhere) refuse_other_job(*own, path_.string());

  make_private_folder(path_ / record::kSnapshotsName);
  std::vector<std::string> warnings;
  history.checkpoint = keeper_.newest(
      {.check =
           [&](const store::Checkpoint& checkpoint, const std::string& where) {
             // A later record knows of a mended script, or of --same-job.
             if (!own && !stored) refuse_other_job(saves_.record_of(checkpoint), where);
           },
       .salvage =
           [&](const store::Checkpoint& checkpoint) { return whole_parts_of(checkpoint, keeper_.local()); },
       .has_run_elsewhere_since = has_run_elsewhere,
       .has_finished_elsewhere = has_run_elsewhere && stored->status == record::Status::finished},
      warnings);
  for (const std::string& warning : warnings) console_->warn(warning);
  history.latest = record::later_of(own, stored);
  if (history.checkpoint)
    history.latest = record::later_of(history.latest, saves_.record_of(*history.checkpoint));
  return history;
}

void OpenJob::refuse_other_job(const RunRecord& other, const std::string& where) const {
  const std::string difference = identity_.difference_from(other);
  const bool may_go_on = other.provenance.command == record::Command::run;
  if (difference.empty() || (may_go_on && options_->is_same_job)) return;
  throw BadInput("{} holds a different job, {}; choose another, {}or replace it with --restart", where,
                 difference, may_go_on ? "go on from it with --same-job, " : "");
}

std::optional<RunRecord> OpenJob::own_record() const {
  try {
    if (fs::exists(path_ / record::kFileName)) return record::load(path_);
  } catch (const BadInput&) {
    if (!fs::exists(keeper_.local().folder())) throw;
  }
  return std::nullopt;
}

void OpenJob::begin_record(const History& history) {
  if (history.checkpoint) run_ = saves_.record_of(*history.checkpoint);
  was_finished_ = history.checkpoint && run_.status == record::Status::finished &&
                  identity_.difference_from(run_).empty() &&
                  run_.sessions.count == history.latest.value_or(run_).sessions.count;
  if (history.latest && !was_finished_) run_.begin_session(*history.latest, options_->job.price_per_hour);
  if (!was_finished_) take_options();
  clock_start_ -= run_.timing.seconds;
  saves_.begin(history.checkpoint, run_);
}

void OpenJob::take_options() {
  const measure::Options& job = options_->job;
  run_.status = record::Status::running;
  run_.provenance.source = identity_.source();
  run_.provenance.identity = identity_.identity();
  run_.name = job.name.value_or(run_.name);
  if (options_->planned) run_.planned = options_->planned;
  if (run_.planned) run_.planned->overrun.reset();
  if (job.device)
    std::tie(run_.hardware.device, run_.hardware.instance, run_.hardware.device_count) =
        std::tuple(job.device, job.instance, job.device_count.value_or(1));
}

bool OpenJob::clear_other_jobs_files() {
  // In the working folder they are another job's results, which stay where its user expects them.
  if (options_->finds_outputs) return false;
  const Leftovers left = claim_.leftovers(identity_, options_->command);
  if (left.names.empty() || options_->is_same_job) return false;
  store::SetAside aside(path_);
  for (const std::string& name : left.names) {
    aside.take(folder_.path() / name, name);
    remove_empty_numbered_folders(folder_.path(), name);
  }
  console_->warn(fmt::format(
      "the files that another job, {}, left in {} have moved to {}, so that this one does not resume from "
      "them",
      fs::proximate(left.run_folder).string(), options_->checkpoints.string(), aside.path().string()));
  return true;
}

bool OpenJob::prepare_folder(const History& history) {
  const bool was_killed = history.own && history.own->status == record::Status::running;
  if (const auto period = history.own ? claim_.last_period() : std::nullopt) folder_.adopt(*period);
  for (const auto& [name, stamp] : history.own ? saves_.tree() : Tree()) {
    if (stamp_of(folder_.place_of(name)) == stamp) folder_.adopt(name);
  }
  const bool has_changed_hands = clear_other_jobs_files();
  if (history.has_begun_anew) {
    saves_.restore(LocalLogs::are_foreign);
    return false;
  }
  // With no record, nothing says that they are this job's.
  if (!history.own && !history.checkpoint) store::SetAside(path_).take(path_ / kStateName, kStateName);
  if (!history.checkpoint) return true;
  // After an orderly end on this machine, any change to the folder is the user's own.
  const auto is_state = [](const auto& entry) { return entry.second.role != Role::log; };
  const auto is_checkpoint = [](const auto& entry) { return entry.second.is_checkpoint(); };
  Tree present = folder_.scan();
  std::erase_if(present, [](const auto& entry) { return is_the_agents(entry.first); });
  const bool was_emptied =
      std::ranges::none_of(present, is_state) ||
      (std::ranges::none_of(present, is_checkpoint) && std::ranges::any_of(saves_.tree(), is_checkpoint));
  if (history.ended_here() && !was_killed && !has_changed_hands && !was_emptied) return true;
  saves_.restore(history.ended_here() ? LocalLogs::are_later : LocalLogs::are_earlier);
  return false;
}

void OpenJob::restore_log(const History& history) {
  const fs::path file = path_ / kLogFileName;
  const store::Blob* log = history.checkpoint ? history.checkpoint->find(kLogFileName) : nullptr;
  if (log == nullptr ||
      (fs::exists(file) && (history.ended_here() || keeper_.local().has_contents(file, *log))))
    return;
  store::SetAside(path_).take(file, kLogFileName);
  keeper_.local().extract(*log, file);
}

double OpenJob::seconds() const {
  return was_finished_ ? run_.timing.seconds : monotonic_seconds() - clock_start_;
}

RunRecord& OpenJob::run() {
  if (!was_finished_) {
    run_.timing.seconds = seconds();
    run_.provenance.updated_at = record::time_now();
    run_.derive_costs();
  }
  return run_;
}

void OpenJob::begin_session() {
  keeper_.local().large().clear_landing();
  const RunRecord latest = run();
  run_ = saves_.run();
  run_.warnings = latest.warnings;
  run_.begin_session(latest, options_->job.price_per_hour);
  take_options();
}

void OpenJob::finish() {
  run_.status = record::Status::finished;
  run_.provenance.identity = identity_.at_the_finish();
  if (!run_.work.total_steps && run_.work.steps > 0) run_.work.total_steps = run_.work.steps;
  saves_.commit_all(run(), run());
}

void OpenJob::save_record(bool tells_store) {
  if (tells_store) keeper_.report(to_brief_json(run()));
  record::save(run(), path_);
}

}  // namespace trainfare::supervise
