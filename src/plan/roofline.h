#pragma once

#include "devices/catalog.h"
#include "record/run_record.h"

namespace trainfare::plan {

struct StepTime {
  double seconds = 0;
  double low = 0;
  double high = 0;
};

// Predicts a step from its operations: each takes the longer of its arithmetic and its memory traffic, plus a
// launch. The range spans a fused program near the device's peaks and an eager framework far from them.
StepTime predict_step(const std::vector<record::Operation>& operations, std::string_view precision,
                      const devices::Device& device);

}  // namespace trainfare::plan
