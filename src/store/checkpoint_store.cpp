#include "store/checkpoint_store.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/checksum.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"

namespace trainfare::store {

namespace fs = std::filesystem;

void fields(json::Is<Blob> auto& blob, auto field) {
  field("name", blob.name);
  field("bytes", blob.bytes);
  field("chunks", blob.chunks);
}

namespace {

constexpr int kFormat = 1;
constexpr std::size_t kChunkBytes = std::size_t{4} << 20U;
constexpr std::size_t kMostManifestBytes = std::size_t{64} << 20U;

struct Manifest {
  int format = 0;
  std::string checksum;
  Checkpoint checkpoint;
};

void fields(json::Is<Manifest> auto& manifest, auto field) {
  field("format", manifest.format);
  field("checksum", manifest.checksum);
  field("step", manifest.checkpoint.step);
  field("blobs", manifest.checkpoint.blobs);
}

// Damage can be passed over; this must stop the run, or a newer version's work would be overwritten.
class NewerFormat : public BadInput {
 public:
  using BadInput::BadInput;
};

// Of the contents rather than the JSON text, so that a change of line endings does no harm.
std::string checksum_of(const Checkpoint& checkpoint) {
  std::string text = std::to_string(checkpoint.step);
  for (const Blob& blob : checkpoint.blobs) {
    text += fmt::format("\n{} {}", blob.name, blob.bytes);
    for (const std::string& chunk : blob.chunks) text += " " + chunk;
  }
  return checksum(bytes_of(text));
}

bool is_chunk_name(std::string_view name) {
  return name.size() == 32 && name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string manifest_name(std::int64_t step) { return fmt::format("step-{:012}.json", step); }

Checkpoint read_manifest(const fs::path& path) {
  const std::string text = read_file(path, kMostManifestBytes);
  if (const int format = json::format_of(text); format > kFormat) {
    throw NewerFormat("{} has format {}, from a newer trainfare; this one reads up to {}", path.string(),
                      format, kFormat);
  }
  auto manifest = json::from_text<Manifest>(text);
  if (manifest.checksum != checksum_of(manifest.checkpoint)) throw BadInput("it fails its checksum");
  return std::move(manifest.checkpoint);
}

std::vector<fs::path> files_in(const fs::path& folder) {
  if (!fs::exists(folder)) return {};
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

}  // namespace

const Blob& Checkpoint::blob(std::string_view name) const {
  const auto found = std::ranges::find(blobs, name, &Blob::name);
  if (found == blobs.end()) throw BadInput("the checkpoint of step {} has no {}", step, name);
  return *found;
}

Blob CheckpointStore::put(std::string name, std::span<const std::byte> bytes) const {
  fs::create_directories(folder_ / "chunks");
  Blob blob{.name = std::move(name), .bytes = std::ssize(bytes)};
  for (std::size_t start = 0; start < bytes.size(); start += kChunkBytes) {
    const auto chunk = bytes.subspan(start, std::min(kChunkBytes, bytes.size() - start));
    const std::string& sum = blob.chunks.emplace_back(checksum(chunk));
    try {
      std::ignore = read_chunk(sum);  // The name is not enough: a damaged copy must not be shared.
    } catch (const BadInput&) {
      write_file_atomically(folder_ / "chunks" / sum, chunk);
    }
  }
  return blob;
}

void CheckpointStore::commit(const Checkpoint& checkpoint) const {
  fs::create_directories(folder_);
  const fs::path path = folder_ / manifest_name(checkpoint.step);
  write_file_atomically(
      path, bytes_of(json::to_text(Manifest{kFormat, checksum_of(checkpoint), checkpoint}) + "\n"));

  std::size_t kept = 0;
  for (const fs::path& other : manifests_newest_first()) {
    // A later step can only be a damaged one that the run fell back from.
    if (other > path || ++kept > kCheckpointsKept) fs::remove(other);
  }
  remove_unlisted_files();
}

std::optional<Checkpoint> CheckpointStore::newest(std::vector<std::string>& warnings) const {
  std::string problem;
  for (const fs::path& path : manifests_newest_first()) {
    try {
      Checkpoint checkpoint = read_manifest(path);
      verify(checkpoint);
      return checkpoint;
    } catch (const NewerFormat&) {
      throw;
    } catch (const BadInput& error) {
      problem = fmt::format("{} is damaged: {}", path.string(), error.what());
      warnings.push_back(problem + "; going back to the checkpoint before it");
    }
  }
  if (!problem.empty()) throw BadInput("no checkpoint is whole ({}); --restart begins again", problem);
  return std::nullopt;
}

void CheckpointStore::read(const Blob& blob, std::span<std::byte> into) const {
  if (std::ssize(into) != blob.bytes) {
    throw BadInput("the checkpoint has {} bytes for {}, where {} are needed", blob.bytes, blob.name,
                   into.size());
  }
  for (const std::string& name : blob.chunks) {
    const std::string chunk = read_chunk(name);
    if (chunk.size() > into.size()) throw BadInput("the chunks of {} are longer than it is", blob.name);
    std::memcpy(into.data(), chunk.data(), chunk.size());
    into = into.subspan(chunk.size());
  }
}

void CheckpointStore::clear() const {
  for (const fs::path& path : manifests_newest_first()) fs::remove(path);
  remove_unlisted_files();
}

std::vector<fs::path> CheckpointStore::manifests_newest_first() const {
  std::vector<fs::path> paths = files_in(folder_);
  std::erase_if(paths, [](const fs::path& path) {
    const std::string name = path.filename().string();
    return name.size() != manifest_name(0).size() || !name.starts_with("step-") || !name.ends_with(".json");
  });
  std::ranges::sort(paths, std::greater());
  return paths;
}

std::string CheckpointStore::read_chunk(const std::string& name) const {
  if (!is_chunk_name(name)) throw BadInput("'{}' is no name for a chunk", name);
  std::string chunk = read_file(folder_ / "chunks" / name, kChunkBytes);
  if (checksum(bytes_of(chunk)) != name) throw BadInput("chunk {} fails its checksum", name);
  return chunk;
}

void CheckpointStore::verify(const Checkpoint& checkpoint) const {
  for (const Blob& blob : checkpoint.blobs) {
    std::int64_t bytes = 0;
    for (const std::string& name : blob.chunks) bytes += std::ssize(read_chunk(name));
    if (bytes != blob.bytes) throw BadInput("the chunks of {} do not add up to its size", blob.name);
  }
}

void CheckpointStore::remove_unlisted_files() const {
  std::set<std::string> listed;
  for (const fs::path& path : manifests_newest_first()) {
    try {
      for (const Blob& blob : read_manifest(path).blobs)
        listed.insert(blob.chunks.begin(), blob.chunks.end());
    } catch (const BadInput&) {
      return;  // What it lists is unknown, so everything stays until it has aged out.
    }
  }
  for (const fs::path& path : files_in(folder_ / "chunks")) {
    if (is_chunk_name(path.stem().string()) && !listed.contains(path.filename().string())) fs::remove(path);
  }
  for (const fs::path& path : files_in(folder_)) {
    if (path.filename().string().starts_with("step-") && path.extension() == ".part") fs::remove(path);
  }
}

}  // namespace trainfare::store
