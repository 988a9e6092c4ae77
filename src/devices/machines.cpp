// Names that say how many devices there are, as well as which.

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "base/units.h"
#include "devices/catalog.h"

namespace trainfare::devices {
namespace {

struct Retired {
  std::string_view instance;
  std::string_view device;
  std::int64_t count;
};

// AWS types that old logs name and price lists no longer do.
constexpr auto kRetired = std::to_array<Retired>({
    {"g2.2xlarge", "grid-k520", 1},
    {"g2.8xlarge", "grid-k520", 4},
    {"g3s.xlarge", "m60", 1},
    {"g3.4xlarge", "m60", 1},
    {"g3.8xlarge", "m60", 2},
    {"g3.16xlarge", "m60", 4},
    {"p2.xlarge", "k80", 1},
    {"p2.8xlarge", "k80", 8},
    {"p2.16xlarge", "k80", 16},
    {"p3.2xlarge", "v100-16gb-sxm", 1},
    {"p3.8xlarge", "v100-16gb-sxm", 4},
    {"p3.16xlarge", "v100-16gb-sxm", 8},
    {"c4.2xlarge", "cpu-xeon-e5-2666v3", 1},
    {"n1-standard-16", "cpu-n1-standard-16", 1},
});

std::optional<std::int64_t> device_count_in(std::string_view text) {
  const std::optional<std::int64_t> count = parse_count(trimmed(text));
  return count >= 1 && count <= 1'000'000 ? count : std::nullopt;
}

// A slice's number counts cores, two to a chip, except in the generations with one core a chip.
std::optional<std::int64_t> chips_in_slice(std::string_view name, const Device& device) {
  const std::optional<std::int64_t> size =
      device.is_tpu() ? device_count_in(name.substr(name.find_last_of("-_ ") + 1)) : std::nullopt;
  return size && !device.id.ends_with('e') ? std::max<std::int64_t>(1, *size / 2) : size;
}

// "4xV100", "4 x V100", "V100:4" or "V100 x4".
std::optional<Machine> several(std::string_view name) {
  constexpr std::string_view kTimes = "xX*:";
  for (const std::size_t mark : {name.find_first_of(kTimes), name.find_last_of(kTimes)}) {
    if (mark == std::string_view::npos) break;
    const std::array sides{name.substr(0, mark), name.substr(mark + 1)};
    for (const std::size_t side : {0, 1}) {
      const std::optional<std::int64_t> count = device_count_in(sides.at(side));
      if (const Device* device = count ? find(sides.at(1 - side)) : nullptr)
        return Machine{device->id, count};
    }
  }
  return std::nullopt;
}

}  // namespace

bool names_a_cpu(std::string_view label) {
  static const RE2 pattern(
      R"((?i)\b(cpus?|xeon|epyc|ryzen|threadripper|i[3579]|core ultra)\b|^[cmrt]\d\w*\.\w+$|^[cemnt]\d\w?-(standard|high))");
  return RE2::PartialMatch(label, pattern) && find_within(label) == nullptr;
}

std::optional<Machine> find_machine(std::string_view name) {
  for (const Retired& retired : kRetired) {
    if (letters_and_digits(retired.instance) == letters_and_digits(name)) {
      return Machine{std::string(retired.device), retired.count, std::string(retired.instance)};
    }
  }
  if (letters_and_digits(name) == "cpu") return Machine{"cpu"};
  if (const Device* device = find(name)) return Machine{device->id, chips_in_slice(name, *device)};
  return several(name);
}

const Device* find_within(std::string_view text) {
  constexpr std::size_t kMostWords = 24;
  constexpr std::size_t kMostWordsInAName = 6;
  std::vector<std::string> words{""};
  for (const char letter : text) {
    const bool is_part = std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '-';
    if (is_part) words.back() += letter;
    if (!is_part && !words.back().empty() && words.size() == kMostWords) break;
    if (!is_part && !words.back().empty()) words.emplace_back();
  }
  for (std::size_t first = 0; first < words.size(); ++first) {
    const Device* longest = nullptr;
    std::string name;
    for (std::size_t last = first; last < std::min(words.size(), first + kMostWordsInAName); ++last) {
      name += words[last] + " ";
      const Device* device = find(name);
      // An RTX 3080 Ti is not an RTX 3080.
      const std::string word = letters_and_digits(words[last]);
      if (device == nullptr && longest != nullptr && (word == "ti" || word == "super" || word == "laptop"))
        return nullptr;
      if (device != nullptr) longest = device;
    }
    if (longest != nullptr) return longest;
  }
  return nullptr;
}

}  // namespace trainfare::devices
