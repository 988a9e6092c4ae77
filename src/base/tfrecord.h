#pragma once

// TensorFlow's record framing, and the protocol buffers inside it. So few fields are needed that the wire
// format is read and written directly.

#include <crc32c/crc32c.h>

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace trainfare::tfrecord {

inline constexpr std::size_t kHeaderBytes = 12;
inline constexpr std::size_t kFooterBytes = 4;

static_assert(std::endian::native == std::endian::little);

enum WireType : std::uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

// Zero if `bytes` is too short.
template <class Number>
Number number_at(std::string_view bytes) {
  Number number{};
  if (bytes.size() >= sizeof(number)) bytes.copy(reinterpret_cast<char*>(&number), sizeof(number));
  return number;
}

inline std::uint32_t checksum_of(std::string_view bytes) {
  constexpr std::uint32_t kMask = 0xA282EAD8U;
  return std::rotr(crc32c::Crc32c(bytes.data(), bytes.size()), 15) + kMask;
}

inline bool checks_out(std::string_view bytes, std::string_view checksum) {
  return checksum_of(bytes) == number_at<std::uint32_t>(checksum);
}

// A record's header is its length and that length's checksum. Its footer is the checksum of its contents.
inline bool is_header(std::string_view start) {
  return start.size() >= kHeaderBytes && checks_out(start.substr(0, 8), start.substr(8));
}

inline std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; !bytes.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

// Visits each field's number and bytes.
template <class Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  while (!message.empty()) {
    const std::uint64_t key = take_varint(message);
    std::uint64_t length = key % 8 == fixed64 ? 8 : 4;
    if (key % 8 == delimited) length = take_varint(message);
    if (std::string_view rest = message; key % 8 == varint) {
      take_varint(rest);
      length = message.size() - rest.size();
    }
    if (length > message.size()) return;
    visit(key / 8, message.substr(0, length));
    message.remove_prefix(length);
  }
}

template <class Number>
std::string raw(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

inline std::string as_varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

inline std::string as_field(std::uint64_t number, WireType type, const std::string& bytes) {
  return as_varint((number * 8) + type) + (type == delimited ? as_varint(bytes.size()) : "") + bytes;
}

inline std::string as_record(const std::string& contents) {
  const std::string length = raw<std::uint64_t>(contents.size());
  return length + raw(checksum_of(length)) + contents + raw(checksum_of(contents));
}

}  // namespace trainfare::tfrecord
