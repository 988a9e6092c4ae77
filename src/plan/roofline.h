#pragma once

#include <string_view>
#include <vector>

#include "devices/catalog.h"
#include "plan/range.h"
#include "record/run_record.h"

namespace trainfare::plan {

// A step's seconds, with each operation taking its launch and the longer of its arithmetic and its memory
// traffic.
Range predict_step(const std::vector<record::Operation>& operations, std::string_view precision,
                   const devices::Device& device);

}  // namespace trainfare::plan
