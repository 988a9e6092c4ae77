#pragma once

#include <chrono>
#include <ctime>
#include <optional>
#include <string>

namespace trainfare {

// Seconds since an arbitrary moment; never goes back.
inline double monotonic_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline double epoch_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// By strptime, since libc++ has no std::chrono::parse.
inline std::optional<std::time_t> parse_utc(const std::string& text, const char* format) {
  std::tm time{};
  return ::strptime(text.c_str(), format, &time) != nullptr ? std::optional(::timegm(&time)) : std::nullopt;
}

}  // namespace trainfare
