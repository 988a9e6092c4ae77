#pragma once

// The folder that a user's script saves to, copied into checkpoints and back.

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/checkpoint_store.h"

namespace trainfare::launch {

inline constexpr std::string_view kFilesPrefix = "files/";  // Of the blobs that hold the folder.

struct Stamp {
  std::int64_t bytes = 0;
  std::int64_t modified_microseconds = 0;
  std::optional<std::string> link_target;
  bool is_log = false;  // It is copied as it stands, and never waited for.

  bool operator==(const Stamp&) const = default;
};
// By path within the folder.
using Tree = std::map<std::string, Stamp>;

class CheckpointFolder {
 public:
  // Creates it. `log_patterns` are globs for logs, beyond the usual names.
  CheckpointFolder(const std::filesystem::path& path, std::vector<std::string> log_patterns);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // Throws Error past the limit on files.
  [[nodiscard]] Tree scan() const;
  // Those of its files that the job has open for writing.
  [[nodiscard]] std::set<std::string> open_files() const;

  // Nothing if a file changed during the copy. Files that `earlier` has are not read again.
  [[nodiscard]] std::optional<std::vector<store::Blob>> copy(const Tree& tree,
                                                             const store::Checkpoint& earlier,
                                                             const store::CheckpointStore& to) const;
  // Makes the folder what it was. Nothing is deleted: a file that differs moves to `set_aside`. How many did.
  [[nodiscard]] std::size_t restore(const store::Checkpoint& checkpoint, const store::CheckpointStore& from,
                                    const std::filesystem::path& set_aside) const;

 private:
  [[nodiscard]] std::optional<Stamp> stamp_of(const std::string& name) const;
  [[nodiscard]] bool is_log(const std::string& name) const;

  std::filesystem::path path_;
  std::vector<std::string> log_patterns_;
};

// The files as a checkpoint has them. None is marked as a log.
Tree tree_of(const store::Checkpoint& checkpoint);

}  // namespace trainfare::launch
