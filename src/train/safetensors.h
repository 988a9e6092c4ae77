#pragma once

#include <filesystem>

#include "train/session.h"

namespace trainfare::train {

// Writes the weights that evaluation uses, as fp32 in the graph's layout. The bytes depend on nothing else.
void write_safetensors(const std::filesystem::path& path, const Session& session);

// What comes before the workload's model tensors in that file.
std::string safetensors_header(const Session& session);

}  // namespace trainfare::train
