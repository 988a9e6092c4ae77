#pragma once

// What a job needs of a machine besides its devices. A saved plan keeps it for `launch`.

#include <concepts>
#include <optional>
#include <string>
#include <vector>

#include "market/offer.h"
#include "record/run_record.h"

namespace trainfare::plan {

struct JobNeeds {
  market::HostNeeds least;  // Less will not do.
  double disk_gb = 0;       // To ask for, without the job's data. Zero in earlier plans.
  double checkpoint_gb = 0;
  std::optional<record::Software> software;
  std::optional<std::string> workload;  // Of the engine.

  // Whether `run` sees what the job saves, and so needs no --checkpoints.
  [[nodiscard]] bool shows_its_outputs(bool is_a_sweep) const;
};

// `steps` are the whole job's, in those of the first run.
JobNeeds needs_of(const std::vector<record::RunRecord>& runs, double steps);

// For base/json.h.
template <class N>
  requires std::same_as<std::remove_const_t<N>, JobNeeds>
void fields(N& needs, auto field) {
  field("host_memory_gib_per_device", needs.least.memory_gib_per_device);
  field("least_disk_gb", needs.least.disk_gb);
  field("disk_gb", needs.disk_gb);
  field("checkpoint_gb", needs.checkpoint_gb);
  field("software", needs.software);
  field("workload", needs.workload);
}

}  // namespace trainfare::plan
