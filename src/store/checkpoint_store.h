#pragma once

// Checkpoints in a folder. A checkpoint is a manifest, step-N.json, that lists named blobs as runs of chunks.
// A chunk is a file under chunks/, named by its checksum, so checkpoints share what has not changed. The
// manifest is written last, and nothing is removed before its successor is on disk: a kill loses no
// checkpoint.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace trainfare::store {

struct Blob {
  std::string name;
  std::int64_t bytes = 0;
  std::vector<std::string> chunks;
};

struct Checkpoint {
  std::int64_t step = 0;
  std::vector<Blob> blobs;

  // Throws BadInput if there is none.
  [[nodiscard]] const Blob& blob(std::string_view name) const;
};

// One process at a time may write to a folder; the caller sees to that.
class CheckpointStore {
 public:
  static constexpr std::size_t kCheckpointsKept = 3;

  explicit CheckpointStore(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Stores the bytes, for a checkpoint to list.
  [[nodiscard]] Blob put(std::string name, std::span<const std::byte> bytes) const;
  // Makes this the newest checkpoint, and then removes what is no longer kept.
  void commit(const Checkpoint& checkpoint) const;

  // The newest checkpoint that is whole, with a warning for each damaged one passed over. Nothing if the
  // folder has none. Throws BadInput if all are damaged, or if one comes from a newer trainfare.
  std::optional<Checkpoint> newest(std::vector<std::string>& warnings) const;
  // Throws BadInput unless `into` is of the blob's size.
  void read(const Blob& blob, std::span<std::byte> into) const;

  // Removes every checkpoint.
  void clear() const;

 private:
  [[nodiscard]] std::vector<std::filesystem::path> manifests_newest_first() const;
  [[nodiscard]] std::string read_chunk(const std::string& name) const;
  void verify(const Checkpoint& checkpoint) const;
  void remove_unlisted_files() const;

  std::filesystem::path folder_;
};

}  // namespace trainfare::store
