// Prints, as JSON, the most that all of this machine's cores multiply and move in a second.

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <span>
#include <thread>
#include <vector>

namespace {

using Vector = float __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));

constexpr std::size_t kSums = 12;  // Enough to hide a multiply-add's latency.
constexpr std::int64_t kRounds = 20'000'000;
constexpr std::size_t kBytes = std::size_t{1} << 30U;  // Far more than any cache.
constexpr int kTurns = 7;

// Keeps the compiler from leaving the work out.
void use(const void* memory) { asm volatile("" : : "r"(memory) : "memory"); }

void multiply_and_add() {
  std::array<Vector, kSums + 1> given{};
  use(given.data());
  std::array<Vector, kSums> sums{};
  std::copy_n(given.begin(), kSums, sums.begin());
  const Vector factor = given.back();
  for (std::int64_t round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum += sum * factor;
  }
  std::ranges::copy(sums, given.begin());
  use(given.data());
}

void scan(std::span<std::uint32_t> words) {
  std::uint32_t bits = 0;
  for (const std::uint32_t word : words) bits |= word;
  words.front() = bits;
}

void rewrite(std::span<std::uint32_t> words) {
  for (std::uint32_t& word : words) ++word;
}

// Of work(thread) on all threads at once, in its quickest turn.
double least_seconds(std::size_t threads, const auto& work) {
  double least = 1e9;
  for (int turn = 0; turn < kTurns; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> workers(threads);
    for (std::size_t thread = 0; thread < threads; ++thread) workers[thread] = std::jthread(work, thread);
    workers.clear();
    least = std::min(least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return least;
}

}  // namespace

int main() {
  void* memory = ::mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return 1;
  ::madvise(memory, kBytes, MADV_HUGEPAGE);
  const std::span words(static_cast<std::uint32_t*>(memory), kBytes / sizeof(std::uint32_t));
  const std::size_t threads = std::thread::hardware_concurrency();
  const auto bytes_per_second = [&](auto pass) {
    const std::size_t each = words.size() / threads;
    return kBytes /
           least_seconds(threads, [&](std::size_t thread) { pass(words.subspan(thread * each, each)); });
  };
  const double rewritten = bytes_per_second(rewrite);  // First, so that every page exists.
  const double flops = 2.0 * sizeof(Vector) / sizeof(float) * kSums * kRounds * static_cast<double>(threads);
  std::cout << R"({"flops": )" << flops / least_seconds(threads, [](std::size_t) { multiply_and_add(); })
            << R"(, "bytes_read": )" << bytes_per_second(scan) << R"(, "bytes_rewritten": )" << rewritten
            << "}\n";
}
