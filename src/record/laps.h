#pragma once

// How a run's time went, in bounded space.

#include <cstdint>
#include <vector>

namespace trainfare::record {

struct RunRecord;

// A part of a run: its start-up first, if it has one, then steps and pauses in any order.
struct Lap {
  double until_seconds = 0;  // Since the run began.
  std::int64_t steps = 0;
  double step_seconds = 0;  // Of all its steps.
  double startup_seconds = 0;
  double pause_seconds = 0;

  [[nodiscard]] double seconds() const { return startup_seconds + step_seconds + pause_seconds; }
};

inline constexpr std::size_t kMostLaps = 100;

// Neighbours merge so that there are at most kMostLaps, of much the same length. Their sums are kept.
void add_lap(std::vector<Lap>& laps, const Lap& lap);

// Those that it recorded, or else what its curve shows. Empty if only the mean is known.
std::vector<Lap> laps_of(const RunRecord& run);

}  // namespace trainfare::record
