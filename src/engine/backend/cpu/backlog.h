#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>

namespace trainfare::backend::cpu {

// Work that nothing needs yet, in pieces so small that a thread can take one whenever it would otherwise
// wait.
class Backlog {
 public:
  // work(piece) must not throw, and its result must not depend on when it runs.
  void add(std::int64_t pieces, std::function<void(std::int64_t piece)> work);
  [[nodiscard]] bool has_pieces() const { return has_pieces_; }
  // Does one piece, if any is left.
  bool take_piece();
  void take_pieces();
  // Does the pieces that are left, and waits for those that other threads hold.
  void finish();

 private:
  struct Job {
    std::function<void(std::int64_t)> work;
    std::int64_t pieces = 0;
    std::int64_t taken = 0;
  };

  std::atomic<bool> has_pieces_ = false;  // Spares waiting threads the lock.
  std::mutex mutex_;
  std::condition_variable none_held_;
  std::deque<Job> jobs_;
  std::size_t next_job_ = 0;
  int held_ = 0;
};

}  // namespace trainfare::backend::cpu
