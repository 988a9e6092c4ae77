#pragma once

// Finds which formats a line is in, and where its fields are.
//
// Extracting groups with a regular expression runs at a few tens of megabytes a second, and a log is the same
// few lines again and again with other numbers. So a line is reduced to its shape, "step 0, loss = 0.0", the
// patterns run once for each shape, and all later lines of that shape cost one pass and one look-up.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "measure/format.h"
#include "measure/slots.h"

namespace trainfare::measure {

class LineMatcher {
 public:
  static constexpr std::size_t kMostLineBytes = 8192;  // The rest of a longer line is ignored.

  struct Capture {
    const Slot* slot = nullptr;
    std::uint16_t begin = 0;  // In the shape.
    std::uint16_t end = 0;
  };
  struct Match {
    std::size_t format = 0;
    unsigned flags = 0;
    std::string label;
    std::vector<Capture> captures;
  };
  struct Shape {
    std::vector<Match> matches;  // In the order of the formats.
    std::size_t last_number_length = 0;
  };

  explicit LineMatcher(std::span<const Format> formats);
  ~LineMatcher();

  // Valid until the next call. Unless `is_complete`, a last number that may have been cut is left out.
  const std::vector<Match>& match(std::string_view line, bool is_complete);
  // Of the line last matched. Empty if the capture was cut.
  [[nodiscard]] std::string_view text_of(const Capture& capture) const;

 private:
  struct Patterns;

  std::string_view reduce(std::string_view line);

  std::unique_ptr<Patterns> patterns_;
  std::string_view line_;
  std::size_t trusted_bytes_ = 0;
  std::vector<char> shape_ = std::vector<char>(kMostLineBytes + 1);
  std::vector<std::uint16_t> places_ = std::vector<std::uint16_t>(kMostLineBytes + 1);  // In the line.
};

}  // namespace trainfare::measure
