#include "launch/job_command.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace trainfare::launch {

std::string own_subcommand(const std::vector<std::string>& command) {
  return command.size() > 1 && std::filesystem::path(command[0]).filename() == "trainfare" ? command[1] : "";
}

std::string job_name(const std::string& wanted, const std::vector<std::string>& command) {
  constexpr std::size_t kMostLetters = 30;
  const bool trains = own_subcommand(command) == "train" && command.size() > 2;
  std::string name;
  for (const char letter : !wanted.empty() ? wanted : trains ? command[2] : name_of_command(command)) {
    const std::string kept = letters_and_digits({&letter, 1});
    if (!kept.empty() || (!name.empty() && !name.ends_with('-'))) name += kept.empty() ? "-" : kept;
  }
  if (name.empty() || name[0] <= '9') name.insert(0, "job-");
  name.resize(std::min(name.size(), kMostLetters));
  return name.substr(0, name.find_last_not_of('-') + 1);
}

bool names_a_resumable_script(const std::vector<std::string>& command) {
  constexpr std::size_t kMostScriptBytes = std::size_t{16} << 20U;
  static const RE2 import(
      R"((?m)^\s*(import|from)\s[^#\n]*\b(transformers|trl|(pytorch_)?lightning|keras|trainfare)\b)",
      RE2::Latin1);
  return std::ranges::any_of(command, [](const std::string& word) {
    std::error_code is_absent;
    return word.ends_with(".py") && std::filesystem::is_regular_file(word, is_absent) &&
           RE2::PartialMatch(read_file(word, kMostScriptBytes), import);
  });
}

void check_repeatable(const std::vector<std::string>& command) {
  const auto own_end = std::ranges::find(command, "--");
  if (!own_subcommand(command).empty() && std::find(command.begin(), own_end, "--restart") != own_end)
    throw BadInput("--restart would discard the work at every resumption; choose a new --out instead");
}

}  // namespace trainfare::launch
