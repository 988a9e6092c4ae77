#pragma once

// Compression and archives. Every failure is a BadInput that names `origin`.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace trainfare::data {

// Gives the next block, valid until the next call, or an empty one at the end.
using ByteSource = std::function<std::span<const std::byte>()>;

// A file's bytes, with gzip undone and its checksum verified.
ByteSource open_file(const std::filesystem::path& path);

// All of `source`, with gzip, bzip2, xz or zstd undone. Refuses more than 4 GiB.
std::vector<std::uint8_t> decompress(const ByteSource& source, const std::string& origin);

// Visits each file in a tar or zip archive, which may be compressed.
void for_each_member(const ByteSource& source, const std::string& origin,
                     const std::function<void(const std::string& name, const ByteSource& contents)>& visit);

}  // namespace trainfare::data
