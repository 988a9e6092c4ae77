#pragma once

#include <string>

#include "record/comparison.h"

namespace trainfare::report {

std::string comparison_text(const record::Comparison& comparison);

}  // namespace trainfare::report
