#pragma once

// Where runs are found, and where a new measurement is kept.

#include "measure/measure.h"

namespace trainfare::measure {

// Fills in what a record lacks. Throws BadInput if it differs from the options, unless they describe logs.
void complete(record::RunRecord& run, const Options& options, bool describes_logs);

// Each path is a run, a folder of runs or a log. `options` describe each log, and fill in what a record
// lacks. Throws BadInput.
std::vector<record::RunRecord> gather_runs(const std::vector<std::string>& paths, const Options& options,
                                           const std::function<void(const record::RunRecord&)>& on_log_read);

// Under runs/. Measuring the same file again replaces its record. Anything else gets a folder of its own.
std::filesystem::path default_folder_for(const record::RunRecord& run, bool is_from_a_file);
// Throws BadInput if it holds a run that another command made.
void check_folder(const std::filesystem::path& folder);
void save_measurement(const record::RunRecord& run, const std::filesystem::path& folder);

}  // namespace trainfare::measure
