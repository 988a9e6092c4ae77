#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "base/byte_source.h"

namespace trainfare::measure {

// A JSON document as a stream of its numbers and texts, each with the keys that lead to it. Lists add no key.
struct JsonVisitor {
  using Path = std::span<const std::string>;

  std::function<void(Path path, double value)> number = [](Path, double) {};
  std::function<void(Path path, std::string_view value)> text = [](Path, std::string_view) {};
  std::function<void(Path path)> end_of_object = [](Path) {};
};

// Takes NaN and Infinity as Python writes them. False if the document is cut short or damaged; what came
// before has been visited. Throws BadInput past 64 levels of nesting, or at a value of over 256 MiB.
bool walk_json(const ByteSource& source, const std::string& origin, const JsonVisitor& visitor);

}  // namespace trainfare::measure
