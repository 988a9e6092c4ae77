#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace trainfare {

// XXH3-128 as 32 hexadecimal digits: what trainfare's own files carry.
std::string checksum(std::span<const std::byte> bytes);

// MD5 as 32 hexadecimal digits: what data sets are published with.
std::string md5(std::span<const std::byte> bytes);

}  // namespace trainfare
