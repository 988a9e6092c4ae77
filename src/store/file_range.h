#pragma once

// Parts of large files, read and written through a small buffer and on several threads.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "base/files.h"

namespace trainfare::store {

struct FileRange {
  std::filesystem::path file;
  std::int64_t start = 0;
  std::int64_t bytes = 0;
};

// Of as much of the range as the file has. Empty if there is no such file.
std::string checksum_of(const FileRange& range);
// Also writes those bytes to the file `to`, which must exist, from `start` on.
std::string copy_range(const FileRange& range, const std::filesystem::path& to, std::int64_t start);

// Leaves a file that exists as it is.
void create_file(const std::filesystem::path& file, unsigned mode);
// Has the disk begin on a range that was just written, so that `flush_file` has little left to wait for.
void begin_flushing(const FileRange& range);
void flush_file(const std::filesystem::path& file);

std::size_t threads_beside_training();
// Calls `work` with each number below `count`, on a few threads. The first exception stops it, and is thrown.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work,
                 std::size_t threads = threads_beside_training());

}  // namespace trainfare::store
