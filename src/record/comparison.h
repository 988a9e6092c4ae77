#pragma once

// Measured runs side by side, on equal work.

#include <optional>
#include <string>
#include <vector>

#include "record/work.h"

namespace trainfare::record {

struct ComparedRun {
  std::string name;
  std::optional<std::string> workload;
  std::optional<std::string> device;
  std::int64_t device_count = 1;
  double steps = 0;  // Its own.
  double seconds_per_step = 0;
  double seconds = 0;  // Start-up and pauses included.
  double seconds_low = 0;
  double seconds_high = 0;
  std::optional<double> cost;
  double speedup = 1;         // Over the first run of its job.
  double steady_speedup = 1;  // Without start-up and pauses.
  std::optional<double>
      efficiency;  // Speed for each device, over that of the run with the fewest of its kind.
  std::optional<double> seconds_to_target;
  std::optional<double> cost_to_target;
  bool is_fastest = false;
  bool is_cheapest = false;
};

struct Comparison {
  struct Job {
    std::optional<std::string> workload;
    std::string work;
  };

  std::vector<ComparedRun> rows;  // In the order of the runs.
  std::vector<Job> jobs;
  std::vector<std::string> notes;
};

// Runs of different reference workloads are set apart, each workload as a job of its own.
Comparison compare(const std::vector<RunRecord>& runs, const JobSize& size);

std::string to_json(const Comparison& comparison);

}  // namespace trainfare::record
