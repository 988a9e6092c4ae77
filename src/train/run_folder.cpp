#include "train/run_folder.h"

#include "base/error.h"
#include "train/safetensors.h"

namespace trainfare::train {
namespace {

namespace fs = std::filesystem;

// Empty if `run` is a stretch of `job`.
std::string difference(const record::RunRecord& run, const record::Job& job) {
  return run.command == "train" && run.job ? run.job->difference_from(job)
                                           : "a record that `train` did not write";
}

}  // namespace

RunFolder::RunFolder(const fs::path& path)
    : path_(path), lock_(path, FolderLock::IfTaken::refuse), checkpoints_(path / "checkpoints") {}

void RunFolder::refuse_other_job(const record::RunRecord& run, const record::Job& job) const {
  if (const std::string found = difference(run, job); !found.empty()) {
    throw BadInput("{} holds a different job, with {}; choose another --out, or replace it with --restart",
                   path_.string(), found);
  }
}

std::optional<record::RunRecord> RunFolder::restore(const record::Job& job, Session& session,
                                                    std::vector<std::string>& warnings) const {
  const auto checkpoint = checkpoints_.newest(warnings);
  if (!checkpoint) {
    if (fs::exists(path_ / record::kFileName)) refuse_other_job(record::load(path_), job);
    if (fs::exists(path_ / kModelFileName)) {
      throw BadInput(
          "{} has a model but no checkpoint to resume; choose another --out, or replace it with --restart",
          path_.string());
    }
    return std::nullopt;
  }

  const store::Blob& record_blob = checkpoint->blob(record::kFileName);
  std::string text(record_blob.bytes, '\0');
  checkpoints_.read(record_blob, std::as_writable_bytes(std::span(text)));
  record::RunRecord run = record::from_json(text, fmt::format("the checkpoint in {}", path_.string()));
  refuse_other_job(run, job);
  for (const graph::VariableId id : session.variables().ids()) {
    const store::Blob& blob = checkpoint->blob(session.variables()[id].name);
    session.executable().write(
        id, [&](std::span<float> values) { checkpoints_.read(blob, std::as_writable_bytes(values)); });
  }
  return run;
}

void RunFolder::save_checkpoint(const record::RunRecord& run, const Session& session) const {
  store::Checkpoint checkpoint{.step = run.steps};
  checkpoint.blobs.push_back(checkpoints_.put(std::string(record::kFileName), bytes_of(to_json(run))));
  for (const graph::VariableId id : session.variables().ids()) {
    session.executable().read(id, [&](std::span<const float> values) {
      checkpoint.blobs.push_back(checkpoints_.put(session.variables()[id].name, std::as_bytes(values)));
    });
  }
  checkpoints_.commit(checkpoint);
}

void RunFolder::save_model(const Session& session) const {
  write_safetensors(path_ / kModelFileName, session);
}

void RunFolder::clear() const {
  fs::remove(path_ / kModelFileName);
  fs::remove(path_ / record::kFileName);
  checkpoints_.clear();
}

fs::path default_run_folder(const std::string& name, const record::Job& job) {
  for (int number = 1;; ++number) {
    fs::path folder = fs::path("runs") / (number == 1 ? name : fmt::format("{}-{}", name, number));
    if (!fs::exists(folder / record::kFileName)) return folder;
    try {
      if (difference(record::load(folder), job).empty()) return folder;
    } catch (const BadInput&) {
      return folder;  // Its checkpoints will tell whose it is.
    }
  }
}

}  // namespace trainfare::train
