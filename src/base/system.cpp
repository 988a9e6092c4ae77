#include "base/system.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>

namespace trainfare {

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string value_in(const std::filesystem::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::size_t start = line.find_first_not_of(": \t", line.find(':'));
    if (line.starts_with(key) && start != std::string::npos) return line.substr(start);
  }
  return {};
}

}  // namespace trainfare
