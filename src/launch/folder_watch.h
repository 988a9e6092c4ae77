#pragma once

// When a script's folder holds a complete checkpoint, judged from how the folder changes. It touches no disk.
//
// Files fall into groups by the number in their top-level name, so checkpoint-500/ is one, as are
// model-500.pt and optimizer-500.pt. The rest are one more. A group is busy until it has been closed and
// still for a while. A busy group that is new is left out; any other holds up the whole folder.

#include "launch/checkpoint_folder.h"

namespace trainfare::launch {

class FolderWatch {
 public:
  // `saved` needs no saving. Where `present` differs from it, a crash may have left a file half written, so
  // that waits until the script writes it again.
  FolderWatch(Tree saved, const Tree& present, double still_seconds);

  // True if a file that is no log has changed since the last look.
  bool look(const Tree& tree, const std::set<std::string>& open_files, double seconds);
  // What to save, if there is anything new that is complete.
  [[nodiscard]] std::optional<Tree> complete() const;
  void mark_saved(Tree saved);

  [[nodiscard]] bool differs_from(const Tree& tree) const { return tree != tree_; }
  [[nodiscard]] bool is_being_written() const;
  [[nodiscard]] bool has_unsaved_changes() const { return unsaved_since_.has_value(); }
  // How many times the script has saved, at least.
  [[nodiscard]] int saves_seen() const { return saves_seen_; }
  // The file that has kept the folder from being saved for longer than `seconds`, if one has.
  [[nodiscard]] std::optional<std::string> obstacle(double seconds) const;

 private:
  void note_change(const std::string& name);
  [[nodiscard]] bool is_busy(const std::string& group) const;

  double still_seconds_;
  Tree saved_;
  Tree tree_;
  double now_ = 0;
  std::map<std::string, double> changed_at_;  // By group.
  std::set<std::string> open_groups_;
  std::set<std::string> doubted_groups_;
  std::string last_changed_file_;

  // A script that saves more often than the folder must be still is judged by its own pauses instead.
  std::map<std::string, int> rewrites_;
  std::set<std::string> being_rewritten_;
  int new_groups_ = 0;
  int vanished_groups_ = 0;
  int saves_seen_ = 0;
  bool has_repeated_ = false;
  std::optional<double> unsaved_since_;
  double last_change_at_ = 0;
  double longest_pause_seconds_ = 0;
};

}  // namespace trainfare::launch
