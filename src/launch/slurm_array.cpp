#include "launch/slurm_array.h"

#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "launch/job_command.h"
#include "launch/slurm_queue.h"
#include "launch/trials.h"

namespace trainfare::launch {
namespace {

namespace fs = std::filesystem;

// Moves a word that is `folder` or a path inside it, also after an option's "=", into the trial's own folder.
bool move_into_trial(std::string& word, const std::string& folder) {
  const std::size_t start = word.find('=') + 1;
  if (start == word.size()) return false;
  const auto plain = [](const fs::path& path) {
    return (fs::absolute(path) / "").lexically_normal().parent_path();
  };
  const fs::path inside = plain(word.substr(start)).lexically_relative(plain(folder));
  if (inside.empty() || *inside.begin() == "..") return false;
  word = word.substr(0, start) + for_each_trial(folder) + (inside == "." ? "" : "/" + inside.string());
  return true;
}

// The nodes share a disk, where one trial would resume from another's files.
void separate_checkpoints(SlurmJob& job, const Console& console) {
  const std::string folder = job.checkpoints.value_or("");
  if (names_trial(folder)) return;
  std::error_code ignored;
  bool is_named = false;
  for (std::string& word : job.command | std::views::drop(1)) {
    if (!folder.empty() && !fs::equivalent(folder, ".", ignored) && !names_trial(word))
      is_named = move_into_trial(word, folder) || is_named;
  }
  if (!is_named) {
    throw BadInput(
        "all trials would save in {}; give each its own folder, as --checkpoints {}, and have the command "
        "save "
        "there",
        folder, shell_word(for_each_trial(folder)));
  }
  job.checkpoints = for_each_trial(folder);
  console.tell(
      fmt::format("So that each trial saves in its own folder, the command is: {}", shell_line(job.command)));
}

// A store's parent must exist, so that a drive that is not mounted is noticed. The trials' stores lie one
// deeper.
std::string line_that_makes(std::string store) {
  RE2::Replace(&store, "^file://", "");
  const bool is_remote = RE2::PartialMatch(store, "^[^/]*:");
  return is_remote || names_trial(store) ? "" : fmt::format("mkdir -- {} 2>/dev/null\n", shell_word(store));
}

void separate_own_run(SlurmJob& job, const std::string& name) {
  std::vector<std::string>& command = job.command;
  const auto dashes = std::ranges::find(command, "--");
  std::vector<std::string> own(command.begin(), dashes);
  const auto folder =
      std::ranges::find_if(own, [](const std::string& word) { return word.starts_with("--checkpoints"); });
  if (folder != own.end())
    throw BadInput("with --trials, give --checkpoints to launch, and the training command itself after --");
  if (const auto store = separate_option(own, "--store")) job.preamble += line_that_makes(*store);
  if (!separate_option(own, "--out")) own.insert(own.end(), {"--out", run_folder_of_trial(name)});
  own.insert(own.end(), dashes, command.end());
  command = std::move(own);
}

// By trial, from what `scontrol show job` says. Those that have yet to start share one entry, under -1.
std::map<std::int64_t, std::string> states_in(std::string_view description) {
  static const RE2 entry(R"((?ms)^JobId=\d+ ArrayJobId=\d+ ArrayTaskId=(\S+) .*?^ +JobState=(\S+))");
  std::map<std::int64_t, std::string> states;
  for (std::string tasks, state; RE2::FindAndConsume(&description, entry, &tasks, &state);) {
    std::int64_t trial = 0;
    states[RE2::FullMatch(tasks, R"((\d+)(?:%\d+)?)", &trial) ? trial : -1] = state;
  }
  return states;
}

}  // namespace

SlurmJob as_array(SlurmJob job, const SlurmArray& array, const Console& console) {
  if (asks_for_an_array(job)) throw BadInput("--trials makes the array, so leave out sbatch's --array");
  if (const auto warning = warning_of_equal_trials(job.command)) console.warn(*warning);
  const std::string name = job_name(job.name.value_or(""), job.command);
  if (!own_subcommand(job.command).empty()) {
    separate_own_run(job, name);
  } else if (job.checkpoints) {
    separate_checkpoints(job, console);
    job.run_options.insert(job.run_options.end(), {"--out", run_folder_of_trial(name)});
  } else {
    console.warn("the trials share this folder, so each must write to files of its own");
  }
  if (const std::optional<std::string> store = job.store) {
    job.preamble += line_that_makes(*store);
    job.store = for_each_trial(*store);
  }

  std::string log = job.log.value_or(name + "-%A_%a.log");
  RE2::GlobalReplace(&log, RE2::QuoteMeta(kTrialMark), "%a");
  job.log = log;
  job.name = name;
  job.sbatch_options.push_back(fmt::format("--array=0-{}{}", array.trials - 1,
                                           array.at_once ? fmt::format("%{}", *array.at_once) : ""));
  job.preamble += fmt::format("export TRAINFARE_TRIAL=$SLURM_ARRAY_TASK_ID TRAINFARE_TRIALS={}\n{}\n",
                              array.trials, kAsTrial);
  job.line_prefix = "as_trial ";
  return job;
}

std::optional<int> follow_array(const std::string& job, std::int64_t trials, const Console& console) {
  // Slurm forgets a task some minutes after its end.
  std::map<std::int64_t, std::string> states;
  std::string told;
  std::vector<std::int64_t> failed;
  std::int64_t done = 0;
  const auto has_ended = [&](const std::string& description) {
    const std::map<std::int64_t, std::string> current = states_in(description);
    for (const auto& [trial, state] : current) states[trial] = state;
    failed.clear();
    done = 0;
    for (const auto& [trial, state] : states) {
      done += state == "COMPLETED" ? 1 : 0;
      if (trial >= 0 && state != "COMPLETED" && is_an_ending(state)) failed.push_back(trial);
    }
    const std::string news =
        fmt::format("Job {}: {} of {} trials are done{}.", job, done, trials,
                    failed.empty() ? "" : fmt::format(", and these failed: {}", fmt::join(failed, ", ")));
    if (std::exchange(told, news) != news) console.tell(news);
    return std::ranges::all_of(current | std::views::values, is_an_ending);
  };
  if (!poll(job, has_ended, [] {}, console)) return std::nullopt;
  return done == trials ? 0 : 1;
}

}  // namespace trainfare::launch
