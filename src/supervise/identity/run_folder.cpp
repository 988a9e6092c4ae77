#include "supervise/identity/run_folder.h"

#include "base/error.h"
#include "base/text.h"

namespace trainfare::supervise {
namespace {

namespace fs = std::filesystem;

bool holds(const fs::path& folder, const fs::path& path) {
  const fs::path relative =
      fs::weakly_canonical(fs::absolute(path)).lexically_relative(fs::weakly_canonical(fs::absolute(folder)));
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

void check_folders(const RunOptions& options) {
  if (holds(options.checkpoints, "."))
    throw BadInput("--checkpoints needs a folder of its own, not one that holds the working folder");
  if (options.out && (holds(options.checkpoints, *options.out) ||
                      holds(*options.out / record::kSnapshotsName, options.checkpoints)))
    throw BadInput("--out must lie outside --checkpoints");
  if (options.store && options.store->is_folder() && holds(options.checkpoints, options.store->folder()))
    throw BadInput("--store must lie outside --checkpoints");
}

fs::path choose_run_folder(const RunOptions& options, const JobIdentity& identity) {
  if (options.out) return *options.out;
  const std::string name = name_of_command(options.command);
  const bool saves_there = holds(options.checkpoints, fs::path(kUsualParent) / name);
  std::optional<fs::path> latest;
  for (int number = 1;; ++number) {
    fs::path folder = fs::path(saves_there ? kOtherParent : kUsualParent) /
                      (number == 1 ? name : fmt::format("{}-{}", name, number));
    if (holds(options.checkpoints, folder)) continue;
    if (!fs::exists(folder / record::kFileName)) return latest.value_or(folder);
    try {
      const record::RunRecord other = record::load(folder);
      if (identity.difference_from(other).empty()) return folder;
      const bool saves_elsewhere = other.provenance.identity &&
                                   other.provenance.identity->checkpoints != identity.identity().checkpoints;
      if (options.is_same_job && other.provenance.command == record::Command::run &&
          !(latest && saves_elsewhere))
        latest = folder;
    } catch (const BadInput&) {
      return folder;  // Its checkpoints will tell whose it is.
    }
  }
}

}  // namespace trainfare::supervise
