#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "engine/backend/cpu/backlog.h"

namespace trainfare::backend::cpu {

// Treats denormal numbers as zero on this thread while it lives: they are a hundred times slower on some
// processors, and Adam's moments drift into them.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  unsigned previous_;
};

// The one pool of threads, which oneDNN shares. The caller is thread 0 and works too.
//
// Each thread starts on its own share of a job's tasks, and then helps with the others'. From one kernel to
// the next, it therefore mostly meets the part of a tensor that is in its own caches.
//
// A job ends when its tasks are done, not when every thread has turned up, so a worker that the system has
// put aside delays nobody unless it holds a task. Waiting threads work on the backlog. Without one,
// they spin for about as long as the gap between two kernels, and then sleep.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] int threads() const { return threads_; }
  [[nodiscard]] static bool is_inside_task();
  [[nodiscard]] std::int64_t tasks_for(std::int64_t pieces) const {
    return std::min(pieces, std::int64_t{kTasksPerThread} * threads_);
  }

  // Calls work(task, thread) for each task in [0, tasks). Which thread takes which task varies, so `thread`
  // may choose scratch memory but must not affect a result. Tasks must not throw or start jobs.
  template <class Work>
  void for_each(std::int64_t tasks, const Work& work) {
    run(tasks, &work, [](const void* erased, std::int64_t task, int thread) {
      (*static_cast<const Work*>(erased))(task, thread);
    });
  }

  // Calls work(begin, end, thread) on ranges that cover [0, count) and start at multiples of `grain`.
  template <class Work>
  void for_ranges(std::int64_t count, std::int64_t grain, const Work& work) {
    const std::int64_t grains = (count + grain - 1) / grain;
    const std::int64_t tasks = tasks_for(grains);
    for_each(tasks, [&](std::int64_t task, int thread) {
      work(grains * task / tasks * grain, std::min(count, grains * (task + 1) / tasks * grain), thread);
    });
  }

  Backlog& backlog() { return backlog_; }
  void finish_backlog();

 private:
  using Trampoline = void (*)(const void* work, std::int64_t task, int thread);
  static constexpr int kTasksPerThread = 4;  // Lets a thread that was delayed hand over most of its share.

  void run(std::int64_t tasks, const void* work, Trampoline trampoline);
  int next_task(int thread);
  void take_tasks(int thread);
  void await_change(const std::atomic<int>& counter, int seen);
  void serve(int thread);
  void stop();

  struct alignas(64) Share {
    std::atomic<int> next = 0;
    int end = 0;
  };

  int threads_;
  // The current job. It changes only while `unclaimed_` and `unfinished_` are zero.
  const void* work_ = nullptr;
  Trampoline trampoline_ = nullptr;
  std::vector<Share> shares_;
  alignas(64) std::atomic<int> unclaimed_ = 0;  // Negative tells workers to leave.
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) Backlog backlog_;
  std::vector<std::thread> workers_;
};

}  // namespace trainfare::backend::cpu
