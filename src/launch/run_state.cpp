#include "launch/run_state.h"

#include <algorithm>

#include "base/clock.h"
#include "base/secrets.h"
#include "base/units.h"
#include "launch/resume_check.h"
#include "launch/stored_job.h"
#include "measure/conclude.h"
#include "measure/live_log.h"

namespace trainfare::launch {
namespace {

namespace fs = std::filesystem;
using record::RunRecord;

constexpr std::size_t kKeptLocally = 2;

bool holds(const fs::path& folder, const fs::path& path) {
  const fs::path relative =
      fs::weakly_canonical(fs::absolute(path)).lexically_relative(fs::weakly_canonical(fs::absolute(folder)));
  return !relative.empty() && *relative.begin() != "..";
}

// The first of runs/NAME, runs/NAME-2, ... that is free or holds this same command.
fs::path default_folder(const RunOptions& options, const std::string& command) {
  const std::string name = measure::name_of_command(options.command);
  for (int number = 1;; ++number) {
    const std::string own = number == 1 ? name : fmt::format("{}-{}", name, number);
    fs::path folder = fs::path(holds(options.checkpoints, "runs/" + name) ? "trainfare-runs" : "runs") / own;
    if (!fs::exists(folder / record::kFileName)) return folder;
    try {
      const RunRecord other = record::load(folder);
      if (other.command == "run" && (other.source == command || options.is_same_job)) return folder;
    } catch (const BadInput&) {
      return folder;  // Its checkpoints will tell whose it is.
    }
  }
}

// Restoring rewrites the script's folder, so that must hold nothing else.
fs::path checked_run_folder(const RunOptions& options, const std::string& command) {
  if (holds(options.checkpoints, "."))
    throw BadInput("--checkpoints needs a folder of its own, not one that holds the working folder");
  const fs::path folder = options.out ? *options.out : default_folder(options, command);
  if (holds(options.checkpoints, folder) || holds(folder / "snapshots", options.checkpoints))
    throw BadInput("--out must lie outside --checkpoints");
  if (options.store && options.store->is_folder() && holds(options.checkpoints, options.store->folder()))
    throw BadInput("--store must lie outside --checkpoints");
  return folder;
}

// Keeps each top-level file or folder that is undamaged.
std::optional<store::Checkpoint> whole_parts_of(store::Checkpoint checkpoint,
                                                const store::CheckpointStore& local) {
  const auto part_of = [](const store::Blob& blob) {
    return blob.name.substr(0, blob.name.find('/', kFilesPrefix.size()));
  };
  std::set<std::string> damaged;
  for (const store::Blob& blob : checkpoint.blobs) {
    if (!std::ranges::all_of(blob.chunks, [&](const std::string& chunk) { return local.has_chunk(chunk); }))
      damaged.insert(part_of(blob));
  }
  std::erase_if(checkpoint.blobs, [&](const store::Blob& blob) { return damaged.contains(part_of(blob)); });
  return checkpoint.find(record::kFileName) != nullptr && !tree_of(checkpoint).empty()
             ? std::optional(checkpoint)
             : std::nullopt;
}

}  // namespace

RunState::RunState(const RunOptions& options, const Console& console)
    : options_(&options),
      console_(&console),
      command_(command_without_secrets(options.command)),
      folder_(options.checkpoints, options.log_patterns),
      path_(checked_run_folder(options, command_)),
      lock_(path_, FolderLock::IfTaken::refuse),
      keeper_(path_ / "snapshots", kKeptLocally, options.store),
      run_(measure::begin_record(command_, record::name_of_folder(path_), options.job)),
      clock_start_(monotonic_seconds()) {
  run_.command = "run";
  const fs::path set_aside = path_ / "set-aside" / record::time_now();
  std::optional<RunRecord> own;
  std::optional<RunRecord> latest;
  if (options.restart) {
    keeper_.clear();
    checkpoint_.emplace();
    restore_into(set_aside);
    checkpoint_.reset();
  } else {
    own = own_record();
    std::optional<RunRecord> stored;
    if (const auto text = keeper_.stored_progress()) {
      refuse_other_job(stored.emplace(record::from_json(*text, "the store")),
                       keeper_.store_name().value_or(""));
    }
    find_checkpoint();
    latest = record::later_of(
        own, record::later_of(stored, checkpoint_ ? std::optional(saved_run_) : std::nullopt));
  }

  if (checkpoint_) run_ = saved_run_;
  was_finished_ = checkpoint_ && run_.status == record::status::kFinished && run_.source == command_;
  if (latest && !was_finished_) run_.begin_stretch(*latest, options.job.price_per_hour);
  if (!was_finished_) take_options();
  clock_start_ -= run_.seconds;
  record::save(run_, path_);

  // After an orderly end on this machine, any change to the folder is the user's own.
  const Tree present = folder_.scan();
  const bool ended_here = own && latest && own->stretches == latest->stretches;
  const bool is_trusted =
      ended_here && own->status != record::status::kRunning &&
      !std::ranges::all_of(present, [](const auto& entry) { return entry.second.is_log; });
  if (checkpoint_ && !is_trusted) {
    ended_here ? roll_back() : restore_into(set_aside);
  } else if (!ended_here || own->status == record::status::kInterrupted ||
             own->status == record::status::kFinished || checkpoint_) {
    saved_tree_ = present;
  }
  if (const store::Blob* log = checkpoint_ ? checkpoint_->find(kLogFileName) : nullptr;
      log != nullptr && !fs::exists(path_ / kLogFileName)) {
    keeper_.local().extract(*log, path_ / kLogFileName);
  }
  if (!was_finished_ || !keeper_.is_stored(checkpoint_)) keeper_.start(checkpoint_, to_brief_json(run()));
}

void RunState::take_options() {
  const measure::Options& job = options_->job;
  run_.status = record::status::kRunning;
  run_.source = command_;
  run_.name = job.name.value_or(run_.name);
  if (job.device)
    std::tie(run_.device, run_.instance, run_.device_count) =
        std::tuple(job.device, job.instance, job.device_count.value_or(1));
}

void RunState::refuse_other_job(const RunRecord& other, const std::string& where) const {
  if (other.command != "run")
    throw BadInput("{} holds a different job, which `{}` wrote; choose another, or replace it with --restart",
                   where, other.command);
  if (other.source != command_ && !options_->is_same_job) {
    throw BadInput(
        "{} holds a different job, `{}`; choose another, go on from it with --same-job, or replace it with "
        "--restart",
        where, other.source.value_or(""));
  }
}

std::optional<RunRecord> RunState::own_record() const {
  std::optional<RunRecord> own;
  try {
    if (fs::exists(path_ / record::kFileName)) own = record::load(path_);
  } catch (const BadInput&) {
    if (!fs::exists(keeper_.local().folder())) throw;
  }
  if (own) refuse_other_job(*own, path_.string());
  return own;
}

void RunState::find_checkpoint() {
  const auto record_of = [&](const store::Checkpoint& checkpoint) {
    return record::from_json(keeper_.local().text_of(checkpoint.blob(record::kFileName)), "a checkpoint");
  };
  std::vector<std::string> warnings;
  checkpoint_ = keeper_.newest(
      {.check = [&](const store::Checkpoint& checkpoint,
                    const std::string& where) { refuse_other_job(record_of(checkpoint), where); },
       .salvage =
           [&](const store::Checkpoint& checkpoint) { return whole_parts_of(checkpoint, keeper_.local()); }},
      warnings);
  for (const std::string& warning : warnings) console_->warn(warning);
  if (checkpoint_) saved_run_ = record_of(*checkpoint_);
}

void RunState::restore_into(const fs::path& set_aside) {
  const std::size_t moved =
      folder_.restore(checkpoint_.value_or(store::Checkpoint{}), keeper_.local(), set_aside);
  if (moved > 0) {
    console_->warn(fmt::format("{} of the files in {} {} in no whole checkpoint, and moved to {}",
                               format_count(static_cast<std::int64_t>(moved)), options_->checkpoints.string(),
                               moved == 1 ? "was" : "were", set_aside.string()));
  }
  saved_tree_ = folder_.scan();
}

void RunState::roll_back() {
  if (!checkpoint_) return;
  const fs::path set_aside = path_ / "set-aside/after-crash";
  fs::remove_all(set_aside);
  restore_into(set_aside);
}

RunRecord& RunState::run() {
  if (!was_finished_) {
    run_.seconds = monotonic_seconds() - clock_start_;
    run_.updated_at = record::time_now();
    run_.derive_costs();
  }
  return run_;
}

bool RunState::has_something_to_resume() const {
  return checkpoint_ && is_worth_resuming(*checkpoint_, saved_run_);
}

bool RunState::has_unsaved_files() const {
  return std::ranges::any_of(folder_.scan(), [&](const auto& entry) {
    const auto saved = saved_tree_.find(entry.first);
    return !entry.second.is_log && (saved == saved_tree_.end() || saved->second != entry.second);
  });
}

std::optional<std::vector<store::Blob>> RunState::copy(const Tree& tree) const {
  auto blobs = folder_.copy(tree, checkpoint_.value_or(store::Checkpoint{}), keeper_.local());
  if (blobs && keeper_.store_name())
    blobs->push_back(keeper_.local().put_file(std::string(kLogFileName), path_ / kLogFileName));
  return blobs;
}

void RunState::commit(const Tree& tree, std::vector<store::Blob> blobs, const RunRecord& then) {
  blobs.push_back(keeper_.local().put(std::string(record::kFileName), bytes_of(to_json(then))));
  store::Checkpoint next{checkpoint_ ? checkpoint_->step + 1 : 1, std::move(blobs)};
  keeper_.commit(next, to_brief_json(run()));
  checkpoint_ = std::move(next);
  saved_tree_ = tree;
  saved_run_ = then;
}

void RunState::commit_all() {
  const Tree tree = folder_.scan();
  auto blobs = copy(tree);
  if (!blobs) throw Error("{} is still changing after the command has ended", options_->checkpoints.string());
  commit(tree, std::move(*blobs), run());
}

void RunState::begin_stretch() {
  const RunRecord latest = run();
  if (checkpoint_) run_ = saved_run_;
  if (!checkpoint_) std::tie(run_.steps, run_.seconds, run_.lost_seconds) = std::tuple(0, 0.0, 0.0);
  run_.warnings = latest.warnings;
  run_.begin_stretch(latest, options_->job.price_per_hour);
  take_options();
}

void RunState::save_record(bool tells_store) {
  if (tells_store) keeper_.report(to_brief_json(run()));
  record::save(run(), path_);
}

}  // namespace trainfare::launch
