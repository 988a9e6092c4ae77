#pragma once

// Run records as text for a terminal.

#include <string>
#include <vector>

#include "record/run_record.h"

namespace trainfare::report {

// "AMD EPYC, 2 threads, avx512-bf16"
std::string machine_text(const record::RunRecord& run);

// "1,200/20,000 loss 0.123 acc 97.1% 61.2 steps/s ETA 5 min 7 s"
std::string progress_text(const record::RunRecord& run, double steps_per_second, double seconds_left);

std::string run_summary(const record::RunRecord& run);
std::string bench_table(const std::vector<record::RunRecord>& runs);

}  // namespace trainfare::report
