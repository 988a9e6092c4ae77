#pragma once

// Where a user's job keeps its record, its log and its local checkpoints.

#include "supervise/identity/job_identity.h"

namespace trainfare::supervise {

inline constexpr std::string_view kUsualParent = "runs";
inline constexpr std::string_view kOtherParent = "trainfare-runs";  // If the script itself saves to runs/.

// Throws BadInput if a restore, which rewrites the script's folder, would reach anything else.
void check_folders(const RunOptions& options);
// --out, or else the first of runs/NAME, runs/NAME-2, ... that holds this job or is free.
std::filesystem::path choose_run_folder(const RunOptions& options, const JobIdentity& identity);

}  // namespace trainfare::supervise
