#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainfare::devices {

struct GpuReading {
  std::string name;
  std::int64_t used_bytes = 0;
  std::optional<double> busy_share;  // Of the last moment, in which some kernel ran.
  std::optional<std::vector<unsigned>>
      processes;  // By their ids on the host, which a container does not see.
};

// This machine's NVIDIA GPUs, through the driver's management library. It is loaded at run time, and without
// it there are none.
std::vector<GpuReading> read_gpus();

}  // namespace trainfare::devices
