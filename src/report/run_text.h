#pragma once

// Run records as text for a terminal.

#include <string>
#include <vector>

#include "record/run_record.h"

namespace trainfare::report {

// "12.3 s, $0.04"
std::string with_cost(const std::string& text, const std::optional<double>& cost);
// "4 x t4"
std::string devices_text(const std::optional<std::string>& device, std::int64_t count);
// "AMD EPYC, 2 threads, avx512-bf16"
std::string machine_text(const record::RunRecord& run);

// "1,200/20,000 loss 0.123 acc 97.1% 61.2 steps/s ETA 5 min 7 s"
std::string progress_text(const record::RunRecord& run, double steps_per_second, double seconds_left);

std::string run_summary(const record::RunRecord& run);
// "3 times, losing 41.0 s and 2,200 steps"
std::string interruptions_text(const record::RunRecord& run);
struct Stored {
  std::int64_t checkpoints = 0;
  std::int64_t newest_bytes = 0;
};
// Progress and spending.
std::string job_status_text(const record::RunRecord& run, const std::optional<Stored>& stored = std::nullopt);
// Of a record that `measure` made.
std::string measurement_text(const record::RunRecord& run);
std::string bench_table(const std::vector<record::RunRecord>& runs);

}  // namespace trainfare::report
