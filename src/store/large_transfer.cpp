#include "store/large_transfer.h"

#include <algorithm>
#include <mutex>

namespace trainfare::store {
namespace {

namespace fs = std::filesystem;

// Each batch costs a start of rclone. Within these bounds, it is a small share of the whole.
constexpr std::int64_t kLeastBatchBytes = std::int64_t{32} << 20U;
constexpr std::int64_t kMostBatchBytes = std::int64_t{256} << 20U;
constexpr std::int64_t kLeastBatches = 8;
// No training runs beside a download. While one batch is put in place, the others keep the network busy.
constexpr std::size_t kDownloadsAtOnce = 3;

struct Piece {
  const Blob* blob;
  std::size_t number;
  fs::path file;  // That a download goes to.

  [[nodiscard]] const std::string& chunk() const { return blob->chunks[number]; }
  [[nodiscard]] FileRange range() const { return range_of(*blob, number, file); }
};
using Batch = std::vector<Piece>;

// Pieces of one chunk that follow one another stay together.
std::vector<Batch> batches_of(const std::vector<Piece>& pieces) {
  std::int64_t total_bytes = 0;
  for (const Piece& piece : pieces) total_bytes += piece.range().bytes;
  const std::int64_t most_bytes = std::clamp(total_bytes / kLeastBatches, kLeastBatchBytes, kMostBatchBytes);
  std::vector<Batch> batches;
  std::int64_t bytes = 0;
  for (const Piece& piece : pieces) {
    if (batches.empty() || batches.back().back().chunk() != piece.chunk()) {
      // The first are small and unequal, so that the disk and the network soon work side by side.
      if (bytes >= std::min(most_bytes, kLeastBatchBytes * std::ssize(batches))) {
        batches.emplace_back();
        bytes = 0;
      }
      bytes += piece.range().bytes;
    }
    batches.back().push_back(piece);
  }
  return batches;
}

Remote::Paths paths_of(const Batch& batch) {
  std::set<std::string> paths;
  for (const Piece& piece : batch) paths.insert("chunks/" + piece.chunk());
  return {paths.begin(), paths.end()};
}

// A store that is a folder keeps it, so that a private file's chunks are private too.
unsigned chunk_mode_of(const Blob& blob, const Checkpoint& checkpoint) {
  for (fs::path folder = fs::path(blob.name).parent_path(); !folder.empty(); folder = folder.parent_path()) {
    if (checkpoint.private_folders.contains(folder)) return 0600;
  }
  return (static_cast<unsigned>(blob.mode.value_or(0666)) & 0666U) | 0600U;
}

void stage_piece(const Piece& piece, const LargeFiles& from, const fs::path& to) {
  // The second try is for a link that has just given way to a copy.
  for (int tries = 0; tries < 2; ++tries) {
    if (copy_range(range_of(*piece.blob, piece.number, from.path_of(*piece.blob)), to, 0) == piece.chunk())
      return;
  }
  from.give_up(*piece.blob);
  throw Overwritten("{} changed before it was uploaded", piece.blob->name);
}

void add_missing_pieces(const Blob& blob, const fs::path& file, std::vector<Piece>& pieces) {
  std::mutex mutex;
  const auto written_bytes = static_cast<std::int64_t>(fs::file_size(file));
  in_parallel(blob.chunks.size(), [&](std::size_t number) {
    const Piece piece{&blob, number, file};
    if (piece.range().start < written_bytes && checksum_of(piece.range()) == piece.chunk()) return;
    const std::scoped_lock lock(mutex);
    pieces.push_back(piece);
  });
}

// In the order of the files, but a chunk that comes again follows its first piece, and is fetched once.
void put_repeats_together(std::vector<Piece>& pieces) {
  std::map<std::string, std::size_t> first_places;
  for (const Piece& piece : pieces) first_places.try_emplace(piece.chunk(), first_places.size());
  std::ranges::stable_sort(pieces, {}, [&](const Piece& piece) { return first_places.at(piece.chunk()); });
}

}  // namespace

void upload_large(const Checkpoint& checkpoint, std::set<std::string> wanted, const LargeFiles& from,
                  Remote& remote, const fs::path& scratch) {
  std::vector<Piece> pieces;
  for (const Blob& blob : checkpoint.blobs) {
    for (std::size_t number = 0; blob.is_large() && number < blob.chunks.size(); ++number) {
      if (wanted.erase(blob.chunks[number]) > 0) pieces.push_back({&blob, number, {}});
    }
  }
  const std::vector<Batch> batches = batches_of(pieces);
  in_parallel(batches.size(), [&](std::size_t number) {
    make_folder(scratch);
    const TemporaryFolder staged(scratch);
    make_folder(staged.path() / "chunks");
    for (const Piece& piece : batches[number]) {
      const fs::path file = staged.path() / "chunks" / piece.chunk();
      create_file(file, chunk_mode_of(*piece.blob, checkpoint));
      stage_piece(piece, from, file);
    }
    remote.upload(staged.path(), paths_of(batches[number]));
  });
}

std::set<std::string> download_large(const Checkpoint& checkpoint, Remote& remote, const LargeFiles& to,
                                     const fs::path& scratch) {
  std::vector<const Blob*> blobs;
  std::vector<Piece> pieces;
  for (const Blob& blob : checkpoint.blobs) {
    if (!blob.is_large() || to.has(blob) || to.adopt(blob)) continue;
    blobs.push_back(&blob);
    add_missing_pieces(blob, to.begin_download(blob), pieces);
  }
  put_repeats_together(pieces);
  const std::vector<Batch> batches = batches_of(pieces);
  std::mutex mutex;
  std::set<std::string> damaged;
  const auto fetch = [&](std::size_t number) {
    make_folder(scratch);
    const TemporaryFolder staged(scratch);
    remote.download(paths_of(batches[number]), staged.path());
    // A file takes one write at a time, and a second writer would spin in the kernel.
    const std::scoped_lock lock(mutex);
    for (const Piece& piece : batches[number]) {
      const FileRange place = piece.range();
      const FileRange chunk{staged.path() / "chunks" / piece.chunk(), 0, place.bytes};
      if (copy_range(chunk, place.file, place.start) != piece.chunk()) damaged.insert(piece.chunk());
      begin_flushing(place);
    }
  };
  in_parallel(batches.size(), fetch, kDownloadsAtOnce);
  for (const Blob* blob : blobs) {
    if (std::ranges::none_of(blob->chunks, [&](const std::string& chunk) { return damaged.contains(chunk); }))
      to.end_download(*blob);
  }
  return damaged;
}

}  // namespace trainfare::store
