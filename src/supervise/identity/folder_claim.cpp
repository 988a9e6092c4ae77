#include "supervise/identity/folder_claim.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/json.h"
#include "store/checkpoint_store.h"
#include "supervise/identity/job_code.h"
#include "supervise/identity/run_folder.h"

namespace trainfare::supervise {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostClaimBytes = 65536;
// A record is written every few seconds, and a script may outlive a kill by a moment.
constexpr std::int64_t kAfterAKillMicroseconds = 30'000'000;

struct Claim {
  std::string folder;  // From the run's folder, so that the two can move together.
  std::int64_t since_microseconds = 0;
  std::int64_t last_began_microseconds = 0;
};

void fields(json::Is<Claim> auto& claim, auto field) {
  field("folder", claim.folder);
  field("since_microseconds", claim.since_microseconds);
  field("last_began_microseconds", claim.last_began_microseconds);
}

fs::path claim_path(const fs::path& run_folder) {
  return run_folder / record::kSnapshotsName / "folder.json";
}

std::optional<Claim> claim_on(const CheckpointFolder& folder, const fs::path& run_folder) {
  try {
    const auto claim = json::from_text<Claim>(read_file(claim_path(run_folder), kMostClaimBytes));
    std::error_code is_gone;
    return fs::equivalent(run_folder / claim.folder, folder.path(), is_gone) ? std::optional(claim)
                                                                             : std::nullopt;
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

// A run with no claim is known by a file that its newest checkpoint has.
std::optional<Claim> claim_by_files(const Tree& present, const fs::path& run_folder) {
  if (fs::exists(claim_path(run_folder))) return std::nullopt;
  const std::vector<store::Checkpoint> saved =
      store::CheckpointStore(run_folder / record::kSnapshotsName).listed();
  if (saved.empty() || std::ranges::none_of(files_of(saved.front()), [&](const auto& file) {
        return present.contains(file.first) && present.at(file.first).matches(*file.second);
      }))
    return std::nullopt;
  const std::int64_t began =
      parse_utc(record::load(run_folder).provenance.started_at, "%Y-%m-%dT%H:%M:%SZ").value_or(0);
  return Claim{"", began * 1'000'000, began * 1'000'000};
}

std::int64_t end_of(const record::RunRecord& run, const fs::path& run_folder) {
  return stamp_of(run_folder / record::kFileName).value_or(Stamp{}).modified_microseconds +
         (run.status == record::Status::running ? kAfterAKillMicroseconds : 0);
}

// A job that evaluates or goes on from another's model names it, as the other did not.
bool is_asked_for(const fs::path& file, const std::vector<fs::path>& named) {
  return std::ranges::any_of(named, [&](const fs::path& path) {
    return file == path || file.native().starts_with((path / "").native());
  });
}

std::vector<fs::path> newly_named(const CheckpointFolder& folder, const std::vector<std::string>& command,
                                  const record::RunRecord& other) {
  const std::vector<std::string> earlier = paths_named_by({other.provenance.source.value_or("")});
  std::vector<fs::path> named;
  for (const std::string& name : paths_named_by(command)) {
    std::error_code is_no_file;
    const fs::path path = fs::canonical(name, is_no_file);
    if (!is_no_file && std::ranges::count(earlier, name) == 0 &&
        is_asked_for(path.parent_path(), {folder.path()}))
      named.push_back(path);
  }
  return named;
}

}  // namespace

FolderClaim::FolderClaim(const fs::path& run_folder, CheckpointFolder& folder)
    : run_folder_(fs::canonical(run_folder)),
      folder_(&folder),
      began_microseconds_(next_file_time_microseconds()) {}

std::optional<fs::path> FolderClaim::pointer_path() const {
  if (!has_cache_folder()) return std::nullopt;
  return cache_folder() / "checkpoint-folders" / checksum(bytes_of(folder_->path().native()));
}

std::set<fs::path> FolderClaim::other_run_folders() const {
  std::set<fs::path> found;
  std::error_code ignored;
  for (const fs::path& parent : {run_folder_.parent_path(), fs::path(kUsualParent), fs::path(kOtherParent)}) {
    for (fs::directory_iterator entry(parent, ignored), end; entry != end; entry.increment(ignored)) {
      if (fs::exists(entry->path() / record::kSnapshotsName, ignored))
        found.insert(fs::canonical(entry->path(), ignored));
    }
  }
  if (const auto pointer = pointer_path()) found.insert(fs::read_symlink(*pointer, ignored));
  found.erase(fs::path());
  found.erase(run_folder_);
  return found;
}

std::optional<Period> FolderClaim::last_period() const {
  const std::optional<Claim> own = claim_on(*folder_, run_folder_);
  if (!own) return std::nullopt;
  return Period{own->last_began_microseconds, end_of(record::load(run_folder_), run_folder_)};
}

Leftovers FolderClaim::leftovers(const JobIdentity& identity, const std::vector<std::string>& command) {
  const Tree present = folder_->scan();
  const std::int64_t own_turn = claim_on(*folder_, run_folder_).value_or(Claim{}).last_began_microseconds;
  Leftovers left;
  std::int64_t latest_turn = 0;
  for (const fs::path& other_folder : other_run_folders()) {
    try {
      std::optional<Claim> claim = claim_on(*folder_, other_folder);
      if (!claim && !present.empty()) claim = claim_by_files(present, other_folder);
      if (!claim || claim->last_began_microseconds < own_turn) continue;
      const record::RunRecord other = record::load(other_folder);
      has_changed_hands_ = true;
      if (identity.difference_from(other).empty()) continue;
      const Period period{claim->since_microseconds, end_of(other, other_folder)};
      const std::vector<fs::path> named = newly_named(*folder_, command, other);
      folder_->adopt(period);
      for (const auto& [name, stamp] : folder_->scan()) {
        if (is_the_agents(name) || !period.saw_change_of(stamp) ||
            is_asked_for(folder_->path() / name, named))
          continue;
        left.names.insert(name);
        if (claim->last_began_microseconds >= latest_turn)
          std::tie(latest_turn, left.run_folder) = std::pair(claim->last_began_microseconds, other_folder);
      }
    } catch (const BadInput&) {
      continue;  // A damaged record says nothing of whose the files are.
    }
  }
  return left;
}

std::vector<std::string> FolderClaim::files_of_other_jobs(const JobIdentity& identity) const {
  std::vector<std::string> names;
  for (const fs::path& other_folder : other_run_folders()) {
    try {
      const std::optional<Claim> claim = claim_on(*folder_, other_folder);
      if (!claim || identity.difference_from(record::load(other_folder)).empty()) continue;
      const std::vector<store::Checkpoint> saved =
          store::CheckpointStore(other_folder / record::kSnapshotsName).listed();
      if (saved.empty()) continue;
      for (const auto& [name, blob] : files_of(saved.front())) {
        const std::optional<Stamp> stamp = stamp_of(folder_->path() / name);
        if (stamp && stamp->matches(*blob)) names.push_back(name);
      }
    } catch (const BadInput&) {
      continue;
    }
  }
  return names;
}

void FolderClaim::renew() const {
  const std::optional<Claim> own = has_changed_hands_ ? std::nullopt : claim_on(*folder_, run_folder_);
  const Claim claim{folder_->path().lexically_relative(run_folder_),
                    own ? own->since_microseconds : began_microseconds_, began_microseconds_};
  make_folder(claim_path(run_folder_).parent_path());
  write_file_atomically(claim_path(run_folder_), bytes_of(json::to_text(claim)));
  // Without it, a run's folder is still found if it lies beside this one.
  if (const auto pointer = pointer_path()) {
    std::error_code ignored;
    fs::create_directories(pointer->parent_path(), ignored);
    fs::remove(*pointer, ignored);
    fs::create_symlink(run_folder_, *pointer, ignored);
  }
}

}  // namespace trainfare::supervise
