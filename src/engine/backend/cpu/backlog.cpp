#include "engine/backend/cpu/backlog.h"

#include <utility>

namespace trainfare::backend::cpu {

void Backlog::add(std::int64_t pieces, std::function<void(std::int64_t)> work) {
  if (pieces == 1) work(0);  // Handing it over would take as long.
  if (pieces <= 1) return;
  const std::scoped_lock lock(mutex_);
  jobs_.push_back({std::move(work), pieces});
  has_pieces_ = true;
}

bool Backlog::take_piece() {
  if (!has_pieces_) return false;
  std::unique_lock lock(mutex_);
  if (next_job_ == jobs_.size()) return false;
  Job& job = jobs_[next_job_];
  const std::int64_t piece = job.taken++;
  if (job.taken == job.pieces) has_pieces_ = ++next_job_ < jobs_.size();
  ++held_;
  lock.unlock();
  job.work(piece);
  lock.lock();
  if (--held_ == 0) none_held_.notify_one();
  return true;
}

void Backlog::take_pieces() {
  while (has_pieces_) take_piece();
}

void Backlog::finish() {
  take_pieces();
  std::unique_lock lock(mutex_);
  none_held_.wait(lock, [&] { return held_ == 0; });
  jobs_.clear();
  next_job_ = 0;
}

}  // namespace trainfare::backend::cpu
