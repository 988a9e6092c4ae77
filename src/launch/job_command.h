#pragma once

// What both launchers need to know of a user's command.

#include <filesystem>
#include <string>
#include <vector>

namespace trainfare::launch {

// "train" for `trainfare train ...`; empty if the command is another program's.
std::string own_subcommand(const std::vector<std::string>& command);

// Of letters, digits and hyphens, and beginning with a letter.
std::string job_name(const std::string& wanted, const std::vector<std::string>& command);

// Whether a script that it names imports a framework whose trainings `run` saves and resumes.
bool names_a_resumable_script(const std::vector<std::string>& command);

// Throws BadInput if running the command again would undo its work.
void check_repeatable(const std::vector<std::string>& command);

}  // namespace trainfare::launch
