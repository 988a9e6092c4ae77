#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace trainfare {

// Of an even count, the lower of the middle two. `values` must not be empty.
inline double lower_median(std::span<const double> values) {
  std::vector<double> copy(values.begin(), values.end());
  const auto middle = copy.begin() + ((std::ssize(copy) - 1) / 2);
  std::ranges::nth_element(copy, middle);
  return *middle;
}

// Interpolated between neighbours. `values` must not be empty.
inline double percentile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                   place - static_cast<double>(below));
}

}  // namespace trainfare
