#include "plan/job_needs.h"

#include <algorithm>
#include <cmath>

#include "trace/lifetimes.h"

namespace trainfare::plan {
namespace {

using record::RunRecord;

// Assumed, as docs/reference/prices.md says.
constexpr double kPackagesGb = 20;
constexpr double kImageAndSlackGb = 80;
constexpr double kLeastCheckpointsKept = 2;
constexpr double kMostCheckpointsKept = 10;
constexpr double kCopiesForTheStore = 2;
// A log or a stopwatch says nothing of what the job writes. This is SkyPilot's default.
constexpr double kDiskGbOfUnknownJob = 256;

// Zero where it cannot be told how much of a CPU's memory held what a GPU would.
double host_bytes_per_device(const RunRecord& run) {
  auto bytes = static_cast<double>(run.usage.peak_memory_bytes.value_or(0));
  const auto processes = static_cast<double>(run.profile ? run.profile->processes : 1);
  if (run.profile && run.profile->tensors_on == "cpu" && run.profile->peak_tensor_bytes) {
    bytes -= static_cast<double>(run.profile->peak_tensor_bytes.value_or(0)) * processes;
  } else if (run.has_true_time() && !run.usage.peak_device_memory_bytes) {
    return 0;
  }
  // With shapes only, the first process stands for all.
  return std::max(0.0, bytes) / (run.has_true_time() ? static_cast<double>(run.hardware.device_count) : 1);
}

double checkpoint_bytes_of(const RunRecord& run) {
  if (run.profile && run.profile->saved_bytes > 0) return static_cast<double>(run.profile->saved_bytes);
  // Adam keeps two fp32 figures for each weight that is trained.
  if (run.trace) return 1.5 * peak_memory(*run.trace).bytes(trace::Role::optimizer_state);
  return 12.0 * static_cast<double>(run.work.parameters.value_or(0));
}

}  // namespace

bool JobNeeds::shows_its_outputs(bool is_a_sweep) const {
  if (is_a_sweep) return false;  // It needs a folder to empty between its trials.
  return software && std::ranges::any_of(software->packages, [](const record::Package& package) {
           return package.name == "torch" || package.name == "keras";
         });
}

JobNeeds needs_of(const std::vector<RunRecord>& runs, double steps) {
  JobNeeds needs;
  double weights_gb = 0;
  double saves = 0;
  for (const RunRecord& run : runs) {
    needs.least.memory_gib_per_device =
        std::max(needs.least.memory_gib_per_device, host_bytes_per_device(run) / (1U << 30U));
    needs.checkpoint_gb = std::max(needs.checkpoint_gb, checkpoint_bytes_of(run) / 1e9);
    // As a hub serves them, in 16 bits.
    weights_gb = std::max(weights_gb, 2e-9 * static_cast<double>(run.work.parameters.value_or(0)));
    if (run.profile) saves = std::max(saves, run.profile->saves_per_step * steps);
    if (run.provenance.software && (!needs.software || needs.software->python.empty()))
      needs.software = run.provenance.software;
    if (run.provenance.job) needs.workload = run.provenance.job->workload;
  }
  const double kept = std::clamp(saves, kLeastCheckpointsKept, kMostCheckpointsKept);
  needs.least.disk_gb = std::ceil(kPackagesGb + weights_gb + (kLeastCheckpointsKept * needs.checkpoint_gb));
  needs.disk_gb = std::ceil(kImageAndSlackGb + kPackagesGb + (2 * weights_gb) +
                            ((kept + kCopiesForTheStore) * needs.checkpoint_gb));
  if (needs.checkpoint_gb == 0 && !needs.workload) needs.disk_gb = kDiskGbOfUnknownJob;
  return needs;
}

}  // namespace trainfare::plan
