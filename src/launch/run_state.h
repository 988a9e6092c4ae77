#pragma once

// What outlasts one start of a user's command: its record, its log and its checkpoints.

#include "base/files.h"
#include "launch/checkpoint_folder.h"
#include "launch/supervisor.h"
#include "store/keeper.h"

namespace trainfare::launch {

class RunState {
 public:
  // Finds the newest checkpoint, and restores the script's folder from it. Throws BadInput.
  RunState(const RunOptions& options, const Console& console);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const CheckpointFolder& folder() const { return folder_; }
  store::Keeper& keeper() { return keeper_; }
  // With the time up to now.
  record::RunRecord& run();
  [[nodiscard]] bool was_finished() const { return was_finished_; }

  // The newest checkpoint, the files that need no saving, and the record as it stood then.
  [[nodiscard]] const std::optional<store::Checkpoint>& checkpoint() const { return checkpoint_; }
  [[nodiscard]] const Tree& saved_tree() const { return saved_tree_; }
  [[nodiscard]] const record::RunRecord& saved_run() const { return saved_run_; }
  [[nodiscard]] bool has_something_to_resume() const;
  [[nodiscard]] bool has_unsaved_files() const;

  // Safe on another thread, while nothing is committed. Nothing if a file changed meanwhile.
  [[nodiscard]] std::optional<std::vector<store::Blob>> copy(const Tree& tree) const;
  void commit(const Tree& tree, std::vector<store::Blob> blobs, const record::RunRecord& then);
  // The folder as it stands, when nothing can be writing to it.
  void commit_all();

  // Back to the newest checkpoint. What differed is kept until the next time.
  void roll_back();
  // For another start of the command.
  void begin_stretch();
  void save_record(bool tells_store);

 private:
  void refuse_other_job(const record::RunRecord& other, const std::string& where) const;
  [[nodiscard]] std::optional<record::RunRecord> own_record() const;
  void find_checkpoint();
  void restore_into(const std::filesystem::path& set_aside);
  void take_options();

  const RunOptions* options_;
  const Console* console_;
  std::string command_;
  CheckpointFolder folder_;
  std::filesystem::path path_;
  FolderLock lock_;
  store::Keeper keeper_;

  record::RunRecord run_;
  double clock_start_;  // When the run would have begun, had it never stopped.
  bool was_finished_ = false;
  std::optional<store::Checkpoint> checkpoint_;
  Tree saved_tree_;
  record::RunRecord saved_run_;
};

}  // namespace trainfare::launch
