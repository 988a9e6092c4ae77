#pragma once

// TensorFlow's record framing, and the protocol buffers inside it. So few fields are needed that the wire
// format is read directly.

#include <crc32c/crc32c.h>

#include <bit>
#include <cstdint>
#include <string_view>

namespace trainfare::tfrecord {

inline constexpr std::size_t kHeaderBytes = 12;
inline constexpr std::size_t kFooterBytes = 4;

static_assert(std::endian::native == std::endian::little);

// Zero if `bytes` is too short.
template <class Number>
Number number_at(std::string_view bytes) {
  Number number{};
  if (bytes.size() >= sizeof(number)) bytes.copy(reinterpret_cast<char*>(&number), sizeof(number));
  return number;
}

inline bool checks_out(std::string_view bytes, std::string_view checksum) {
  constexpr std::uint32_t kMask = 0xA282EAD8U;
  return std::rotr(crc32c::Crc32c(bytes.data(), bytes.size()), 15) + kMask ==
         number_at<std::uint32_t>(checksum);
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
  enum WireType : std::uint8_t { varint = 0, fixed64 = 1, delimited = 2 };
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

}  // namespace trainfare::tfrecord
