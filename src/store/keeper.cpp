#include "store/keeper.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace trainfare::store {
namespace {

using Seconds = std::chrono::duration<double>;

}  // namespace

Keeper::Keeper(const std::filesystem::path& folder, std::size_t kept_count,
               const std::optional<Address>& store)
    : local_(folder, kept_count),
      mirror_(store ? std::make_unique<Mirror>(*store, folder / "outbox") : nullptr) {}

Keeper::~Keeper() {
  if (mirror_) mirror_->cancel();
}

std::optional<std::string> Keeper::store_name() const {
  return mirror_ ? std::optional(mirror_->name()) : std::nullopt;
}

std::optional<std::string> Keeper::stored_progress() { return mirror_ ? mirror_->progress() : std::nullopt; }

std::optional<Checkpoint> Keeper::newest(const Search& search, std::vector<std::string>& warnings) {
  const std::size_t earlier_warnings = warnings.size();
  std::optional<Checkpoint> best = local_.newest(warnings);
  if (best) search.check(*best, local_.folder().parent_path().string());
  const std::vector<Checkpoint> stored = mirror_ ? mirror_->checkpoints(warnings) : std::vector<Checkpoint>();
  for (const Checkpoint& candidate : stored) {
    if (best && (best->step > candidate.step || best->blobs == candidate.blobs)) break;
    if (const std::optional<std::string> problem = mirror_->pull(candidate, local_)) {
      warnings.push_back(fmt::format("checkpoint {} in {} is damaged: {}; going back to the one before it",
                                     candidate.step, mirror_->name(), *problem));
      continue;
    }
    search.check(candidate, mirror_->name());
    local_.commit(best.emplace(candidate));
    break;
  }
  if (best || warnings.size() == earlier_warnings) return best;

  best = search.salvage && !stored.empty() ? search.salvage(stored.front()) : std::nullopt;
  if (!best) {
    const std::string& problem = warnings[earlier_warnings];
    throw BadInput("no checkpoint is whole ({}); --restart begins again",
                   problem.substr(0, problem.rfind("; going back")));
  }
  search.check(*best, mirror_->name());
  local_.commit(*best);
  warnings.emplace_back("no checkpoint is whole, so only the whole parts of the newest are restored");
  return best;
}

void Keeper::clear() {
  if (mirror_) mirror_->clear();
  local_.clear();
}

bool Keeper::is_stored(const std::optional<Checkpoint>& checkpoint) const {
  return !mirror_ || !checkpoint || mirror_->has_newest(*checkpoint);
}

void Keeper::start(const std::optional<Checkpoint>& restored, const std::string& progress) {
  if (!mirror_) return;
  mirror_->claim(progress);
  progress_ = progress;
  if (!is_stored(restored)) waiting_ = restored;
  has_work_ = waiting_.has_value();
  uploader_ = std::jthread([this](const std::stop_token& stop) { upload_until(stop); });
}

void Keeper::commit(const Checkpoint& checkpoint, const std::string& progress) {
  const std::scoped_lock lock(mutex_);
  local_.commit(checkpoint, under_way_ ? under_way_->chunks() : std::set<std::string>());
  if (!uploader_.joinable()) return;
  waiting_ = checkpoint;
  progress_ = progress;
  has_work_ = true;
  changed_.notify_all();
}

void Keeper::report(const std::string& progress) {
  const std::scoped_lock lock(mutex_);
  progress_ = progress;
  has_work_ = uploader_.joinable();
  changed_.notify_all();
}

void Keeper::upload_until(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return has_work_; }) && !stop.stop_requested() && !taken_over_) {
    under_way_ = std::exchange(waiting_, std::nullopt);
    const std::string progress = progress_;
    has_work_ = false;
    is_working_ = true;
    lock.unlock();
    std::optional<std::string> failure;
    bool is_taken_over = false;
    try {
      mirror_->publish(under_way_, local_, progress);
    } catch (const std::exception& error) {
      failure = error.what();
      is_taken_over = dynamic_cast<const TakenOver*>(&error) != nullptr;
    }
    lock.lock();
    if (is_taken_over) taken_over_ = failure;
    if (failure && !waiting_) waiting_ = under_way_;
    // One failure is common, and mended by the next try.
    if (failure && failures_ == 1)
      warnings_.push_back(
          fmt::format("uploads to {} are failing, and will be tried again: {}", mirror_->name(), *failure));
    if (!failure && failures_ > 1)
      warnings_.push_back(fmt::format("uploads to {} work again", mirror_->name()));
    failures_ = failure ? failures_ + 1 : 0;
    last_failure_ = failure.value_or("");
    has_work_ |= failure.has_value();
    is_working_ = false;
    under_way_.reset();
    changed_.notify_all();
    if (!failure) continue;
    const bool was_awaited = is_awaited_;
    changed_.wait_for(
        lock, stop, Seconds(std::min(0.25 * std::pow(2, std::min(failures_, 10)), was_awaited ? 2.0 : 30.0)),
        [&] { return is_awaited_ != was_awaited; });
  }
}

std::optional<std::string> Keeper::flush(double patience_seconds, bool is_urgent) {
  std::unique_lock lock(mutex_);
  is_awaited_ = true;
  changed_.notify_all();
  const auto is_done = [&] { return (!has_work_ && !is_working_) || taken_over_; };
  if (!changed_.wait_for(lock, Seconds(std::max(0.0, patience_seconds)), is_done) && !is_urgent) {
    changed_.wait(lock, [&] { return is_done() || failures_ > 0; });
  }
  is_awaited_ = false;
  if (is_done()) return taken_over_;
  return last_failure_.empty() ? "time ran out" : last_failure_;
}

std::vector<std::string> Keeper::take_warnings() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(warnings_, {});
}

void Keeper::check_not_taken_over() const {
  const std::scoped_lock lock(mutex_);
  if (taken_over_) throw TakenOver("{}", *taken_over_);
}

}  // namespace trainfare::store
