#pragma once

// What launched jobs have measured on their machines, kept in the cache for the next plan of the same job.

#include <vector>

#include "record/run_record.h"

namespace trainfare::supervise {

// Keeps the latest for each kind of machine. A record that says nothing of a planned job's step is passed
// over.
void remember_arrival(const record::RunRecord& run, std::vector<std::string>& warnings);

// Each as one more run of the job that `runs` describe, counted in the first one's steps. Left out are those
// that `runs` have already, and those whose script or settings are no longer the working folder's.
std::vector<record::RunRecord> arrivals_for(const std::vector<record::RunRecord>& runs);

}  // namespace trainfare::supervise
