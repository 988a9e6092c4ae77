#pragma once

#include "cli/arguments.h"
#include "train/session.h"

namespace trainfare::cli {

// The options that `train` and `bench` share.
void declare_setup(Arguments& arguments, train::Setup& setup, const std::string& data_default);

}  // namespace trainfare::cli
