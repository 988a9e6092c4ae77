#pragma once

#include <filesystem>
#include <optional>

#include "base/files.h"
#include "store/checkpoint_store.h"
#include "train/session.h"

namespace trainfare::train {

inline constexpr std::string_view kModelFileName = "model.safetensors";

// A run's folder, held by this process alone: run.json, model.safetensors and checkpoints/.
class RunFolder {
 public:
  explicit RunFolder(const std::filesystem::path& path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // Loads the newest whole checkpoint into the session and returns its record, or nothing in a new folder.
  // Throws BadInput rather than let `job` overwrite another job or a model that cannot be resumed.
  std::optional<record::RunRecord> restore(const record::Job& job, Session& session,
                                           std::vector<std::string>& warnings) const;
  // The checkpoint holds the record too, so that the two can never disagree.
  void save_checkpoint(const record::RunRecord& run, const Session& session) const;
  void save_model(const Session& session) const;
  // Removes the run's own files, and nothing else.
  void clear() const;

 private:
  void refuse_other_job(const record::RunRecord& run, const record::Job& job) const;

  std::filesystem::path path_;
  FolderLock lock_;
  store::CheckpointStore checkpoints_;
};

// The first of runs/NAME, runs/NAME-2, ... that is free or holds this same job.
std::filesystem::path default_run_folder(const std::string& name, const record::Job& job);

}  // namespace trainfare::train
