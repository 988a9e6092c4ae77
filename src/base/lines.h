#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace trainfare {

// Cuts a terminal's output into the lines that it showed. A carriage return or a backspace ends a line as a
// newline does, since it begins the next state of a progress bar. Colours and other controls are removed, and
// empty lines skipped.
class LineSplitter {
 public:
  static constexpr std::size_t kMostLineBytes = std::size_t{16} << 20U;

  // Only the last line of all may lack its end.
  using Visit = std::function<void(std::string_view line, bool is_complete)>;

  // `origin` is for messages.
  LineSplitter(std::string origin, Visit visit) : origin_(std::move(origin)), visit_(std::move(visit)) {}

  // Throws BadInput at a line past the limit.
  void feed(std::string_view text);
  void finish();

 private:
  void emit(std::string_view line, bool is_complete);

  std::string origin_;
  Visit visit_;
  std::string unfinished_;
  std::string plain_;
  bool has_controls_ = false;
};

// Whether the start of a file has more control characters than any log does.
bool looks_binary(std::string_view start);

}  // namespace trainfare
