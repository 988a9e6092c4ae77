#include "base/lines.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/error.h"

namespace trainfare {
namespace {

bool is_control(char letter) { return static_cast<unsigned char>(letter) < ' '; }

// Eight bytes at a time: subtracting a space borrows from the top bit of any smaller ASCII byte.
std::size_t find_control(std::string_view text, std::size_t place) {
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  for (std::uint64_t word = 0; place + sizeof(word) <= text.size(); place += sizeof(word)) {
    std::memcpy(&word, text.data() + place, sizeof(word));
    if (((word - (kEachByte * ' ')) & ~word & (kEachByte * 0x80)) != 0) break;
  }
  while (place < text.size() && !is_control(text[place])) ++place;
  return place;
}

// Of the ECMA-48 sequence that `text` starts with.
std::size_t escape_length(std::string_view text) {
  if (text.starts_with("\x1b]")) return std::min(text.find_first_of("\a\x1b", 2), text.size());
  const bool has_parameters = text.starts_with("\x1b[");
  std::size_t length = has_parameters ? 2 : 1;
  while (length < text.size() && text[length] >= ' ' && text[length] < (has_parameters ? '@' : '0')) ++length;
  return std::min(length + 1, text.size());
}

}  // namespace

void LineSplitter::feed(std::string_view text) {
  std::size_t start = 0;
  for (std::size_t end = find_control(text, 0); end < text.size(); end = find_control(text, end + 1)) {
    if (text[end] != '\n' && text[end] != '\r' && text[end] != '\b') {
      has_controls_ |= text[end] != '\t';
      continue;
    }
    const std::string_view line = text.substr(start, end - start);
    emit(unfinished_.empty() ? line : unfinished_.append(line), true);
    unfinished_.clear();
    start = end + 1;
  }
  unfinished_ += text.substr(start);
  if (unfinished_.size() > kMostLineBytes) {
    throw BadInput("{} has a line longer than the limit of {} MiB, so it is not a log", origin_,
                   kMostLineBytes >> 20U);
  }
}

void LineSplitter::finish() {
  emit(unfinished_, false);
  unfinished_.clear();
}

void LineSplitter::emit(std::string_view line, bool is_complete) {
  if (has_controls_) {
    plain_.clear();
    while (!line.empty()) {
      const std::size_t control = find_control(line, 0);
      plain_ += line.substr(0, control);
      line.remove_prefix(control);
      if (line.starts_with('\t')) plain_ += '\t';
      line.remove_prefix(line.starts_with('\x1b') ? escape_length(line)
                                                  : std::min<std::size_t>(1, line.size()));
    }
    line = plain_;
    has_controls_ = false;
  }
  if (!line.empty()) visit_(line, is_complete);
}

bool looks_binary(std::string_view start) {
  // A crash can leave a run of zeros in a good log, so a run counts once.
  std::size_t odd = 0;
  std::size_t all = 0;
  for (std::size_t i = 0; i < start.size(); ++i) {
    if (start[i] == '\0' && i > 0 && start[i - 1] == '\0') continue;
    ++all;
    odd +=
        is_control(start[i]) && std::string_view("\a\b\t\n\f\r\x1b").find(start[i]) == std::string_view::npos
            ? 1
            : 0;
  }
  return odd * 25 > all;
}

}  // namespace trainfare
