#pragma once

// What the operating system tells this process.

#include <filesystem>
#include <string>
#include <string_view>

namespace trainfare {

// Empty if it is not set.
std::string environment_variable(const char* name);

std::string host_name();

// What follows the colon on the line that starts with `key`, as in /proc/cpuinfo. Empty if there is none.
std::string value_in(const std::filesystem::path& path, std::string_view key);

}  // namespace trainfare
