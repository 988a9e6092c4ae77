#pragma once

#include <string>

#include "plan/planner.h"

namespace trainfare::report {

std::string plan_text(const plan::Plan& plan);

}  // namespace trainfare::report
