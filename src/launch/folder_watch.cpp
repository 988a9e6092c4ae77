#include "launch/folder_watch.h"

#include <re2/re2.h>

#include <algorithm>

namespace trainfare::launch {
namespace {

constexpr int kLeastRepeats = 3;

// Empty for the files that have no number of their own.
std::string group_of(const std::string& name) {
  static const RE2 part_of_one(R"((?i)-of-|rank|shard|part)");
  static const RE2 others(R"(\D+)");
  std::string top = name.substr(0, name.find('/'));
  if (top.size() == name.size()) top = top.substr(0, top.rfind('.'));  // The 5 of ".h5" is no number.
  if (RE2::PartialMatch(top, part_of_one)) return "";
  RE2::GlobalReplace(&top, others, "");
  return top;
}

bool is_same(const Stamp& one, const Stamp& other) {
  return one.bytes == other.bytes && one.modified_microseconds == other.modified_microseconds &&
         one.link_target == other.link_target;
}

bool has(const Tree& tree, const std::string& name, const Stamp& stamp) {
  const auto found = tree.find(name);
  return found != tree.end() && is_same(found->second, stamp);
}

std::set<std::string> groups_of(const Tree& tree) {
  std::set<std::string> groups;
  for (const auto& [name, stamp] : tree) {
    if (!stamp.is_log) groups.insert(group_of(name));
  }
  return groups;
}

}  // namespace

FolderWatch::FolderWatch(Tree saved, const Tree& present, double still_seconds)
    : still_seconds_(still_seconds), saved_(std::move(saved)), tree_(present) {
  for (const auto& [name, stamp] : present) {
    if (!stamp.is_log && !has(saved_, name, stamp)) doubted_groups_.insert(group_of(name));
  }
}

void FolderWatch::note_change(const std::string& name) {
  const std::string group = group_of(name);
  changed_at_[group] = now_;
  doubted_groups_.erase(group);
  if (unsaved_since_) longest_pause_seconds_ = std::max(longest_pause_seconds_, now_ - last_change_at_);
  if (!unsaved_since_) unsaved_since_ = now_;
  last_change_at_ = now_;
  last_changed_file_ = name;
}

bool FolderWatch::look(const Tree& tree, const std::set<std::string>& open_files, double seconds) {
  now_ = seconds;
  open_groups_.clear();
  bool has_changed = false;
  for (const auto& [name, stamp] : tree) {
    if (stamp.is_log) continue;
    const bool is_open = open_files.contains(name);
    const auto before = tree_.find(name);
    const bool is_new = before == tree_.end() || !is_same(before->second, stamp);
    if (is_open) open_groups_.insert(group_of(name));
    if (is_open || is_new) note_change(name);
    has_changed |= is_new;
    // A file that only grows may be one that is written in pieces.
    if (is_new && before != tree_.end() && stamp.bytes <= before->second.bytes) being_rewritten_.insert(name);
    if (!is_open && being_rewritten_.erase(name) > 0) {
      saves_seen_ = std::max(saves_seen_, ++rewrites_[name]);
      has_repeated_ |= rewrites_[name] >= kLeastRepeats;
    }
  }
  for (const auto& [name, stamp] : tree_) {
    if (!stamp.is_log && !tree.contains(name)) note_change(name);
  }
  if (tree != tree_) {
    const std::set<std::string> before = groups_of(tree_);
    const std::set<std::string> after = groups_of(tree);
    new_groups_ += std::ranges::includes(before, after) ? 0 : 1;
    vanished_groups_ += std::ranges::includes(after, before) ? 0 : 1;
    saves_seen_ = std::max(saves_seen_, new_groups_ - (after.contains("") ? 1 : 0));
    has_repeated_ |= vanished_groups_ >= kLeastRepeats;
    std::erase_if(changed_at_,
                  [&](const auto& entry) { return !entry.first.empty() && !after.contains(entry.first); });
    tree_ = tree;
  }
  return has_changed;
}

bool FolderWatch::is_busy(const std::string& group) const {
  const auto changed = changed_at_.find(group);
  if (open_groups_.contains(group)) return true;
  if (changed == changed_at_.end()) return false;
  const double quiet_seconds = now_ - changed->second;
  if (!has_repeated_ || now_ - unsaved_since_.value_or(now_) < still_seconds_)
    return quiet_seconds < still_seconds_;
  const bool is_one_file =
      std::ranges::count(tree_, false, [](const auto& entry) { return entry.second.is_log; }) == 1;
  return quiet_seconds < (is_one_file ? 0 : std::min(still_seconds_, longest_pause_seconds_ / 2));
}

bool FolderWatch::is_being_written() const {
  return std::ranges::any_of(changed_at_, [&](const auto& entry) { return is_busy(entry.first); });
}

std::optional<Tree> FolderWatch::complete() const {
  if (!unsaved_since_ || is_busy("")) return std::nullopt;
  const std::set<std::string> saved_groups = groups_of(saved_);
  Tree kept;
  bool has_news = false;
  std::map<std::string, bool> is_left_out;
  for (const auto& [name, stamp] : tree_) {
    const std::string group = group_of(name);
    const auto [verdict, is_first] = is_left_out.try_emplace(group);
    const bool is_a_new_group = !group.empty() && !saved_groups.contains(group);
    if (is_first) verdict->second = is_busy(group) || (is_a_new_group && doubted_groups_.contains(group));
    if (verdict->second && !is_a_new_group && !stamp.is_log) return std::nullopt;
    if (verdict->second) continue;
    kept[name] = stamp;
    has_news |= !stamp.is_log && !has(saved_, name, stamp) && !doubted_groups_.contains(group);
  }
  return has_news ? std::optional(std::move(kept)) : std::nullopt;
}

void FolderWatch::mark_saved(Tree saved) {
  saved_ = std::move(saved);
  const bool has_more = std::ranges::any_of(tree_, [&](const auto& entry) {
    return !entry.second.is_log && !has(saved_, entry.first, entry.second) &&
           !doubted_groups_.contains(group_of(entry.first));
  });
  unsaved_since_ = has_more ? std::optional(now_) : std::nullopt;
  longest_pause_seconds_ = 0;
}

std::optional<std::string> FolderWatch::obstacle(double seconds) const {
  return unsaved_since_ && now_ - *unsaved_since_ > seconds && is_being_written()
             ? std::optional(last_changed_file_)
             : std::nullopt;
}

}  // namespace trainfare::launch
