#pragma once

// Files as streams of blocks. Every failure is a BadInput that names the file.

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace trainfare {

// Gives the next block, valid until the next call, or an empty one at the end.
using ByteSource = std::function<std::span<const std::byte>()>;

inline std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A file's bytes, with gzip undone and its checksum verified. All blocks but the last have 256 KiB.
ByteSource open_file(const std::filesystem::path& path);
// The same for standard input.
ByteSource open_standard_input();

// Reads the first block, for a look at it, and leaves `source` ready to give it again.
std::string peek(ByteSource& source);

// Drops a byte-order mark and, where that announces UTF-16, converts to UTF-8.
ByteSource as_utf8(ByteSource source, const std::string& origin);

// All of a text file, through `open_file` and `as_utf8`.
std::string read_text_file(const std::filesystem::path& path, std::size_t limit_bytes);

}  // namespace trainfare
