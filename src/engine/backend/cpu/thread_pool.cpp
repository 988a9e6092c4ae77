#include "engine/backend/cpu/thread_pool.h"

#include <hwy/cache_control.h>
#include <xmmintrin.h>

#include <system_error>

#include "base/clock.h"
#include "base/error.h"

namespace trainfare::backend::cpu {
namespace {

constexpr double kSpinSeconds = 200e-6;

thread_local bool inside_task = false;

}  // namespace

FlushDenormals::FlushDenormals() : previous_(_mm_getcsr()) {
  constexpr unsigned kFlushResultsAndOperands = 0x8040;
  _mm_setcsr(previous_ | kFlushResultsAndOperands);
}
FlushDenormals::~FlushDenormals() { _mm_setcsr(previous_); }

ThreadPool::ThreadPool(int threads) : threads_(threads), shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back(&ThreadPool::serve, this, thread);
  } catch (const std::system_error& error) {
    stop();
    throw Error("cannot start {} threads ({}); ask for fewer with --threads", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  unclaimed_ = -1;
  unclaimed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

bool ThreadPool::is_inside_task() { return inside_task; }

void ThreadPool::run(std::int64_t tasks, const void* work, Trampoline trampoline) {
  if (tasks == 1) {
    trampoline(work, 0, 0);
    return;
  }
  work_ = work;
  trampoline_ = trampoline;
  for (int thread = 0; thread < threads_; ++thread) {
    shares_[thread].next = static_cast<int>(tasks * thread / threads_);
    shares_[thread].end = static_cast<int>(tasks * (thread + 1) / threads_);
  }
  unfinished_ = static_cast<int>(tasks);
  unclaimed_ = static_cast<int>(tasks);
  unclaimed_.notify_all();
  take_tasks(0);
  while (const int unfinished = unfinished_.load()) await_change(unfinished_, unfinished);
}

// For a thread that has made a claim, so that one is sure to be left.
int ThreadPool::next_task(int thread) {
  for (;; thread = (thread + 1) % threads_) {
    Share& share = shares_[thread];
    if (share.next.load() >= share.end) continue;
    if (const int task = share.next++; task < share.end) return task;
  }
}

void ThreadPool::take_tasks(int thread) {
  inside_task = true;
  // A claim holds the job open, so its description is read only after claiming.
  for (int left = unclaimed_.load(); left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    trampoline_(work_, next_task(thread), thread);
    if (unfinished_.fetch_sub(1) == 1) unfinished_.notify_one();
    left = unclaimed_.load();
  }
  inside_task = false;
}

void ThreadPool::finish_backlog() {
  // A job wakes the threads that sleep.
  if (backlog_.has_pieces()) for_each(threads_, [&](std::int64_t, int) { backlog_.take_pieces(); });
  backlog_.finish();
}

// Returns once `counter` holds something other than `seen`.
void ThreadPool::await_change(const std::atomic<int>& counter, int seen) {
  for (double deadline = monotonic_seconds() + kSpinSeconds; monotonic_seconds() < deadline; hwy::Pause()) {
    if (counter.load() != seen) return;
    if (backlog_.take_piece()) deadline = monotonic_seconds() + kSpinSeconds;
  }
  counter.wait(seen);
}

void ThreadPool::serve(int thread) {
  const FlushDenormals flush;
  while (unclaimed_.load() >= 0) {
    take_tasks(thread);
    await_change(unclaimed_, 0);
  }
}

}  // namespace trainfare::backend::cpu
