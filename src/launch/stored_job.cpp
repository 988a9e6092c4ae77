#include "launch/stored_job.h"

#include "base/files.h"
#include "launch/checkpoint_folder.h"
#include "store/keeper.h"

namespace trainfare::launch {
namespace {

namespace fs = std::filesystem;

void check_replaceable(const fs::path& folder, const record::RunRecord& run) {
  if (!fs::exists(folder) || fs::is_empty(folder)) return;
  const bool has_ours = fs::exists(folder / record::kFileName);
  const record::RunRecord earlier = has_ours ? record::load(folder) : record::RunRecord{};
  const bool would_overwrite = has_ours || fs::exists(folder / "model.safetensors") ||
                               fs::exists(folder / kLogFileName) || fs::exists(folder / kFilesPrefix);
  if (would_overwrite &&
      (earlier.started_at != run.started_at || earlier.name != run.name || earlier.steps > run.steps)) {
    throw BadInput("{} holds another run, or a later state of this one; choose another --out",
                   folder.string());
  }
}

}  // namespace

StoredJob look_at(const store::Address& address) {
  const TemporaryFolder scratch;
  store::Mirror mirror(address, scratch.path());
  const std::optional<std::string> progress = mirror.progress();
  if (!progress) throw BadInput("the store {} holds no job", mirror.name());
  StoredJob job{record::from_json(*progress, mirror.name())};
  const std::vector<store::Checkpoint> checkpoints = mirror.checkpoints(job.warnings);
  job.checkpoints = std::ssize(checkpoints);
  for (const store::Blob& blob :
       checkpoints.empty() ? std::vector<store::Blob>() : checkpoints.front().blobs) {
    if (blob.name != "model.safetensors")
      job.checkpoint_bytes += blob.bytes;  // That one shares the others' chunks.
  }
  return job;
}

StoredJob fetch(const store::Address& address, const fs::path& folder) {
  const fs::path absolute = (fs::absolute(folder) / "").lexically_normal().parent_path();
  make_folder(absolute.parent_path());
  const TemporaryFolder scratch(absolute.parent_path());
  store::Mirror mirror(address, scratch.path() / "outbox");
  const store::CheckpointStore local(scratch.path());
  StoredJob job;
  const std::vector<store::Checkpoint> checkpoints = mirror.checkpoints(job.warnings);
  job.checkpoints = std::ssize(checkpoints);
  for (store::Checkpoint checkpoint : checkpoints) {
    // The optimizer's state stays where it is.
    std::erase_if(checkpoint.blobs, [](const store::Blob& blob) {
      return blob.name != record::kFileName && blob.name != "model.safetensors" &&
             blob.name != kLogFileName && !blob.name.starts_with(kFilesPrefix);
    });
    if (const std::optional<std::string> problem = mirror.pull(checkpoint, local)) {
      job.warnings.push_back(fmt::format("checkpoint {} is damaged: {}; going back to the one before it",
                                         checkpoint.step, *problem));
      continue;
    }
    job.run = record::from_json(local.text_of(checkpoint.blob(record::kFileName)), mirror.name());
    check_replaceable(folder, job.run);
    const FolderLock lock(folder, FolderLock::IfTaken::refuse);
    fs::remove_all(folder / kFilesPrefix);
    for (const store::Blob& blob : checkpoint.blobs) {
      local.extract(blob, folder / blob.name);
      job.checkpoint_bytes += blob.bytes;
    }
    return job;
  }
  if (job.warnings.empty()) throw BadInput("the store {} holds no checkpoint yet", mirror.name());
  throw BadInput("no checkpoint in {} is whole ({})", mirror.name(), job.warnings.front());
}

}  // namespace trainfare::launch
