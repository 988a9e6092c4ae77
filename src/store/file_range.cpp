#include "store/file_range.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <memory>
#include <thread>
#include <vector>

#include "base/error.h"

namespace trainfare::store {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kBufferBytes = std::int64_t{256} << 10U;  // It stays in the processor's cache.

[[noreturn]] void fail_to(std::string_view verb, const fs::path& file) {
  throw Error("cannot {} {}: {}", verb, file.string(), std::generic_category().message(errno));
}

// The sum is that of base/checksum.h.
template <class Visit>
std::string read_range(const FileRange& range, const Visit& visit) {
  const Descriptor file(range.file, O_RDONLY | O_NONBLOCK);
  if (file.get() < 0 && (errno == ENOENT || errno == ENOTDIR)) return "";
  if (file.get() < 0) fail_to("read", range.file);
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  XXH3_128bits_reset(state.get());
  std::vector<std::byte> buffer(kBufferBytes);
  for (std::int64_t done = 0; done < range.bytes;) {
    const ssize_t count =
        ::pread(file.get(), buffer.data(), std::min(kBufferBytes, range.bytes - done), range.start + done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to("read", range.file);
    if (count == 0) break;
    XXH3_128bits_update(state.get(), buffer.data(), count);
    visit(std::span(buffer).first(count));
    done += count;
  }
  const XXH128_hash_t sum = XXH3_128bits_digest(state.get());
  return fmt::format("{:016x}{:016x}", sum.high64, sum.low64);
}

}  // namespace

std::string checksum_of(const FileRange& range) {
  return read_range(range, [](std::span<const std::byte>) {});
}

std::string copy_range(const FileRange& range, const fs::path& to, std::int64_t start) {
  Descriptor file(to, O_WRONLY);
  if (file.get() < 0) fail_to("write", to);
  std::string sum = read_range(range, [&](std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const ssize_t count = ::pwrite(file.get(), bytes.data(), bytes.size(), start);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail_to("write", to);
      bytes = bytes.subspan(count);
      start += count;
    }
  });
  if (!file.close()) fail_to("write", to);
  return sum;
}

void create_file(const fs::path& file, unsigned mode) {
  const Descriptor made(::open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, mode));
  if (made.get() < 0) fail_to("write", file);
}

void begin_flushing(const FileRange& range) {
  const Descriptor file(range.file, O_RDONLY);
  if (file.get() >= 0) ::sync_file_range(file.get(), range.start, range.bytes, SYNC_FILE_RANGE_WRITE);
}

void flush_file(const fs::path& file) {
  const Descriptor opened(file, O_RDONLY);
  if (opened.get() < 0 || ::fsync(opened.get()) != 0) fail_to("write", file);
}

std::size_t threads_beside_training() { return std::clamp(std::thread::hardware_concurrency() / 4, 2U, 4U); }

void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work, std::size_t threads) {
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    try {
      for (std::size_t number = next++; number < count; number = next++) work(number);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others;
  while (others.size() + 1 < std::min(threads, count))
    others.push_back(std::async(std::launch::async, take_turns));
  take_turns();
  for (std::future<void>& other : others) other.get();
}

}  // namespace trainfare::store
