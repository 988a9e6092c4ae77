#pragma once

#include <memory>
#include <string>
#include <vector>

#include "measure/slots.h"

namespace re2 {
class RE2;
}

namespace trainfare::measure {

// --pattern: a regular expression whose groups are named as in slots.cpp. It sees lines as they are.
class UserPattern {
 public:
  // Throws BadInput with the cause.
  explicit UserPattern(const std::string& text);
  ~UserPattern();

  [[nodiscard]] const Counter& counter() const { return counter_; }
  // Empty if the line does not match.
  Observation read(std::string_view line, Timestamps& timestamps);

 private:
  std::unique_ptr<re2::RE2> regex_;
  std::vector<std::pair<std::size_t, const Slot*>> slots_;
  std::vector<std::string_view> groups_;
  Counter counter_{.format = "--pattern", .span = Counter::Span::either};
};

}  // namespace trainfare::measure
