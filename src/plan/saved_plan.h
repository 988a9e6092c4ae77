#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace trainfare::plan {

// As much of a saved plan's row as renting it needs.
struct SavedRow {
  std::int64_t row = 0;
  std::optional<std::string> provider;
  std::optional<std::string> instance;
  std::optional<std::string> region;
  std::optional<std::string> market;
  std::string device;
  std::int64_t device_count = 1;
  double seconds = 0;
  double seconds_low = 0;
  double seconds_high = 0;
  std::optional<double> cost;
  std::optional<double> cost_low;
  std::optional<double> cost_high;
  std::optional<double> price_per_hour;
  std::optional<std::string> price_date;
  std::vector<std::string> caveats;
};

// Without `row`, the plan's answer for the code as it stands. Throws BadInput.
SavedRow load_row(const std::filesystem::path& plan, std::optional<std::int64_t> row);

}  // namespace trainfare::plan
