#pragma once

// A batch script that saves before the wall time, and requeues itself until its command is done.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainfare::launch {

enum class Launcher : std::uint8_t { none, srun, torchrun };

struct SlurmJob {
  std::vector<std::string> command;
  bool is_supervised = false;  // By `trainfare run`.
  std::optional<std::string> checkpoints;
  std::optional<std::string> store;
  std::optional<std::string> name;
  std::optional<std::string> log;

  std::optional<std::string> partition;
  std::optional<std::string> account;
  std::optional<std::string> qos;
  std::optional<std::int64_t> nodes;
  std::optional<std::int64_t> tasks_per_node;
  std::optional<std::int64_t> cpus_per_task;
  std::optional<std::string> memory;
  std::optional<std::string> gpu_type;
  std::optional<std::int64_t> gpus_per_node;
  std::optional<double> time_seconds;
  std::vector<std::string> modules;
  std::vector<std::string> sbatch_options;

  Launcher launcher = Launcher::none;
  std::string signal = "TERM";
  std::optional<double> grace_seconds;
  std::int64_t most_requeues = 100;

  std::vector<std::string> run_options;  // More of them for `trainfare run`.
  std::string preamble;                  // Lines of bash.
  std::string line_prefix;               // Goes before the line that starts the command.
};

// Whether `run` can find what the command saves, and so needs no folder. It cannot on several nodes.
bool can_find_outputs(const SlurmJob& job);
bool asks_for_an_array(const SlurmJob& job);

// Throws BadInput.
std::string slurm_script(const SlurmJob& job);
std::vector<std::string> warnings_of(const SlurmJob& job);

// As sbatch reads it, where "90" is minutes and "1-12" a day and a half, or else with units.
std::optional<double> parse_wall_time(const std::string& text);

}  // namespace trainfare::launch
