#include "launch/checkpoint_folder.h"

#include <fnmatch.h>
#include <re2/re2.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/files.h"
#include "base/process.h"
#include "base/units.h"

namespace trainfare::launch {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostFiles = 200'000;

bool matches(const Stamp& stamp, const store::Blob& blob) {
  return stamp.link_target == blob.link_target &&
         (stamp.link_target ||
          (stamp.bytes == blob.bytes && stamp.modified_microseconds == blob.modified_microseconds));
}

std::map<std::string, const store::Blob*> files_of(const store::Checkpoint& checkpoint) {
  std::map<std::string, const store::Blob*> files;
  for (const store::Blob& blob : checkpoint.blobs) {
    if (blob.name.starts_with(kFilesPrefix)) files[blob.name.substr(kFilesPrefix.size())] = &blob;
  }
  return files;
}

void move_file(const fs::path& from, const fs::path& to) {
  make_folder(to.parent_path());
  std::error_code is_on_another_disk;
  fs::rename(from, to, is_on_another_disk);
  if (!is_on_another_disk) return;
  fs::copy(from, to, fs::copy_options::copy_symlinks | fs::copy_options::overwrite_existing);
  fs::remove(from);
}

// A script would take an empty checkpoint-500/ for its latest checkpoint.
void remove_empty_numbered_folders(const fs::path& folder, bool is_in_a_numbered_one = false) {
  for (const fs::directory_entry& entry :
       std::vector(fs::directory_iterator(folder), fs::directory_iterator())) {
    if (entry.is_symlink() || !entry.is_directory()) continue;
    const bool is_numbered = is_in_a_numbered_one || entry.path().filename().string().find_first_of(
                                                         "0123456789") != std::string::npos;
    remove_empty_numbered_folders(entry.path(), is_numbered);
    if (is_numbered && fs::is_empty(entry.path())) fs::remove(entry.path());
  }
}

}  // namespace

CheckpointFolder::CheckpointFolder(const fs::path& path, std::vector<std::string> log_patterns)
    : log_patterns_(std::move(log_patterns)) {
  make_folder(path);
  path_ = fs::canonical(path);
}

bool CheckpointFolder::is_log(const std::string& name) const {
  static const RE2 usual(
      R"((?i)\.(log|out|err|csv|tsv|jsonl|lock|png|jpe?g|gif|mp4)$|tfevents|(^|/)wandb/|(log|metrics|results|stdout|stderr)[^/]*\.txt$|(^|/)\.nfs)",
      RE2::Latin1);
  return RE2::PartialMatch(name, usual) ||
         std::ranges::any_of(log_patterns_, [&](const std::string& pattern) {
           return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
                  ::fnmatch(pattern.c_str(), fs::path(name).filename().c_str(), 0) == 0;
         });
}

std::optional<Stamp> CheckpointFolder::stamp_of(const std::string& name) const {
  const fs::path file = path_ / name;
  std::error_code is_no_link;
  if (const fs::path target = fs::read_symlink(file, is_no_link); !is_no_link) {
    const fs::path relative =
        (target.is_absolute() ? target.lexically_relative(file.parent_path()) : target).lexically_normal();
    if (store::stays_inside(std::string(kFilesPrefix) + name, relative))
      return Stamp{.link_target = relative, .is_log = is_log(name)};
  }
  // A link to a file elsewhere is saved as that file.
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec;
#else
  const timespec modified = status.st_mtim;
#endif
  return Stamp{status.st_size, (modified.tv_sec * 1'000'000) + (modified.tv_nsec / 1000), std::nullopt,
               is_log(name)};
}

Tree CheckpointFolder::scan() const {
  static const RE2 utf8("(?s).*");
  // A folder that the job removes under the scan cuts it short, and half a tree must not pass for the whole.
  for (int tries = 0;; ++tries) {
    Tree tree;
    std::error_code error;
    for (fs::recursive_directory_iterator entry(path_, error), end; entry != end; entry.increment(error)) {
      const std::string name = entry->path().lexically_relative(path_);
      if (!RE2::FullMatch(name, utf8)) throw Error("the name of {} is not UTF-8", entry->path().string());
      if (const auto stamp = stamp_of(name)) tree[name] = *stamp;
      if (tree.size() > kMostFiles)
        throw Error("{} has more than the limit of {} files", path_.string(), format_count(kMostFiles));
    }
    if (std::error_code ignored; !error || !fs::exists(path_, ignored)) return tree;
    if (tries == 5) throw Error("cannot list {}: {}", path_.string(), error.message());
  }
}

std::set<std::string> CheckpointFolder::open_files() const {
  std::set<std::string> names;
  for (const fs::path& file : files_that_descendants_write()) {
    if (file.native().starts_with(path_.native() + "/")) names.insert(file.lexically_relative(path_));
  }
  return names;
}

std::optional<std::vector<store::Blob>> CheckpointFolder::copy(const Tree& tree,
                                                               const store::Checkpoint& earlier,
                                                               const store::CheckpointStore& to) const {
  const auto saved = files_of(earlier);
  std::vector<store::Blob> blobs;
  std::vector<std::string> copied;
  for (const auto& [name, stamp] : tree) {
    if (const auto found = saved.find(name); found != saved.end() && matches(stamp, *found->second)) {
      blobs.push_back(*found->second);
      continue;
    }
    try {
      const std::string blob_name = std::string(kFilesPrefix) + name;
      blobs.push_back(stamp.link_target ? store::Blob{.name = blob_name, .link_target = stamp.link_target}
                                        : to.put_file(blob_name, path_ / name));
      if (!stamp.link_target) blobs.back().modified_microseconds = stamp.modified_microseconds;
    } catch (const std::exception&) {
      if (stamp_of(name)) throw;  // Otherwise the job has removed it.
    }
    if (!stamp.is_log) copied.push_back(name);
  }
  const std::set<std::string> open = open_files();
  const bool is_unchanged = std::ranges::all_of(copied, [&](const std::string& name) {
    return !open.contains(name) && stamp_of(name) == tree.at(name);
  });
  return is_unchanged ? std::optional(std::move(blobs)) : std::nullopt;
}

std::size_t CheckpointFolder::restore(const store::Checkpoint& checkpoint, const store::CheckpointStore& from,
                                      const fs::path& set_aside) const {
  make_folder(path_);
  auto wanted = files_of(checkpoint);
  std::size_t moved = 0;
  for (const auto& [name, stamp] : scan()) {
    const auto found = wanted.find(name);
    if (stamp.is_log || (found != wanted.end() && matches(stamp, *found->second))) {
      wanted.erase(name);
      continue;
    }
    move_file(path_ / name, set_aside / name);
    ++moved;
  }
  remove_empty_numbered_folders(path_);
  for (const auto& [name, blob] : wanted) from.extract(*blob, path_ / name);
  return moved;
}

Tree tree_of(const store::Checkpoint& checkpoint) {
  Tree tree;
  for (const auto& [name, blob] : files_of(checkpoint))
    tree[name] = {blob->bytes, blob->modified_microseconds.value_or(0), blob->link_target};
  return tree;
}

}  // namespace trainfare::launch
