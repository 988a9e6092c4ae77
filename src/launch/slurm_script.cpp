#include "launch/slurm_script.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "base/checksum.h"
#include "base/error.h"
#include "base/helper_process.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "launch/job_command.h"

namespace trainfare::launch {
namespace {

constexpr double kUsualGraceSeconds = 120;
constexpr double kMostGraceSeconds = 65535;  // Slurm's limit.

// The shell may not end before the command has saved, and a trap cuts `wait` short.
constexpr std::string_view kSupervision = R"sh(
# In an array, one task's SLURM_JOB_ID is also that of them all.
this_job=${{SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}${{SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}}
is_out_of_time=
trap 'is_out_of_time=yes; tell_to_save; (sleep {patience} && kill -KILL -- -$job) 2>/dev/null & disown' USR1
trap : TERM

set -m
{line} </dev/null &
job=$!
set +m
wait $job
status=$?
while kill -0 $job 2>/dev/null; do
  wait $job
  status=$?
done

# 75 means "saved; run me again". A job that was cancelled or preempted is no longer RUNNING.
if {is_unfinished} && [ "$(squeue --noheader --jobs "$this_job" --format %T)" = RUNNING ]; then
  if [ "${{SLURM_RESTART_COUNT:-0}}" -lt {most_requeues} ]; then
    echo "trainfare: requeueing job $this_job"
    scontrol requeue "$this_job" || echo "trainfare: cannot requeue; submit the job again to resume"
  else
    echo "trainfare: not finished after {most_requeues} requeues; submit the job again to resume"
  fi
  status=75
fi
exit $status
)sh";

constexpr std::string_view kChooseMpi = R"(# Where the site has not said how srun starts MPI.
if [ -z "${SLURM_MPI_TYPE-}" ] && scontrol show config | grep -Eq '^MpiDefault += (none|\(null\))'; then
  export SLURM_MPI_TYPE=pmix
  mpirun --version 2>&1 | grep -Eq 'HYDRA|Intel' && SLURM_MPI_TYPE=pmi2
fi
)";

// The supervisor runs on the first node, so what is on the others' own disks must be gathered for it.
constexpr std::string_view kFindCheckpoints = R"sh(# Do all nodes see the same checkpoint folder?
checkpoints={folder} node=({program} node)
mkdir -p -- "$checkpoints" && probe=$(mktemp -p "$checkpoints" .trainfare-XXXXXX) || exit 1
blind=$(srun sh -c '[ -e "$0" ] || echo blind' "$probe" </dev/null)
probed=$?
rm -- "$probe"
[ $probed = 0 ] || exit 1
if [ "$blind" ]; then
  node+=(--local "$checkpoints")
  checkpoints={gathered}
fi
)sh";

// sbatch reads quotes and backslashes much as a shell does, but a directive ends with its line.
std::string directive(const std::string& name, const std::optional<std::string>& value = std::nullopt) {
  if (value && printable(*value) != *value)
    throw BadInput("sbatch's {} cannot hold a line break or a control character", name);
  std::string text = value.value_or("");
  if (value && shell_word(text) != text) {
    RE2::GlobalReplace(&text, R"(["\\])", R"(\\\0)");
    text = '"' + text + '"';
  }
  return fmt::format("#SBATCH {}{}{}\n", name, value ? (name.starts_with("--") ? "=" : " ") : "", text);
}

// "--constraint=a100", "constraint a100", "exclusive" or "-C a100"
std::string directive_from(const std::string& option) {
  std::string name;
  std::string value;
  if (!RE2::FullMatch(option, R"((?s)\s*(-{0,2}[A-Za-z][\w-]*)(?:[= ](.*))?)", &name, &value))
    throw BadInput("--sbatch needs one of sbatch's options, as --sbatch=--constraint=a100, not '{}'", option);
  if (!name.starts_with('-')) name.insert(0, name.size() == 1 ? "-" : "--");
  for (const char* own : {"--signal", "--no-requeue", "--open-mode", "--wrap", "--wait"}) {
    if (name == own)
      throw BadInput("sbatch's {} would undo the requeueing; see trainfare launch slurm --help", name);
  }
  return directive(name, value.empty() ? std::nullopt : std::optional(value));
}

std::int64_t grace_of(const SlurmJob& job) {
  const double grace = job.grace_seconds.value_or(
      std::min(kUsualGraceSeconds, std::max(60.0, job.time_seconds.value_or(1e9)) / 4));
  if (grace > kMostGraceSeconds || (job.time_seconds && grace >= std::max(60.0, *job.time_seconds)))
    throw BadInput("--grace must be shorter than --time, and than 18 hours");
  return std::llround(std::ceil(grace));
}

std::string directives_of(const SlurmJob& job) {
  const std::string name = job_name(job.name.value_or(""), job.command);
  std::string text = directive("--job-name", name);
  const auto add = [&](const char* option, const auto& value) {
    if (value) text += directive(option, fmt::format("{}", *value));
  };
  add("--partition", job.partition);
  add("--account", job.account);
  add("--qos", job.qos);
  add("--nodes", job.nodes);
  add("--ntasks-per-node", job.launcher == Launcher::none ? job.tasks_per_node
                           : job.launcher == Launcher::torchrun
                               ? 1
                               : job.tasks_per_node.value_or(job.gpus_per_node.value_or(1)));
  add("--cpus-per-task", job.cpus_per_task);
  add("--mem", job.memory);
  if (job.gpus_per_node)
    text += directive("--gres",
                      fmt::format("gpu:{}{}", job.gpu_type ? *job.gpu_type + ":" : "", *job.gpus_per_node));
  if (job.time_seconds) {
    const auto minutes = std::llround(std::ceil(*job.time_seconds / 60));
    text += directive(
        "--time", fmt::format("{}{:02}:{:02}:00", minutes >= 1440 ? fmt::format("{}-", minutes / 1440) : "",
                              minutes / 60 % 24, minutes % 60));
  }
  text += directive("--output", job.log.value_or(name + "-%j.log")) + directive("--open-mode", "append") +
          directive("--requeue") + directive("--signal", fmt::format("B:USR1@{}", grace_of(job)));
  for (const std::string& option : job.sbatch_options) text += directive_from(option);
  return text;
}

std::int64_t workers_per_node(const SlurmJob& job) {
  return job.tasks_per_node.value_or(job.gpus_per_node.value_or(1));
}

// A supervised job is known by its command, so what changes between sessions goes in torchrun's variables.
// Its ranks follow the nodes' numbers, and so find their own shards again.
std::string torchrun_settings(const SlurmJob& job) {
  return fmt::format(
      "export PET_NNODES=$SLURM_JOB_NUM_NODES PET_NPROC_PER_NODE={} PET_MASTER_ADDR={} "
      "PET_MASTER_PORT=$MASTER_PORT\n",
      workers_per_node(job), job.nodes > 1 ? "$MASTER_ADDR" : "127.0.0.1");
}

std::string torchrun_line(const SlurmJob& job, std::vector<std::string> command) {
  const bool names_python = std::filesystem::path(command[0]).filename().string().starts_with("python");
  std::string line = names_python ? shell_word(command[0]) + " -m torch.distributed.run" : "torchrun";
  if (!job.is_supervised) {
    line += fmt::format(" --nproc-per-node={}", workers_per_node(job));
    line +=
        job.nodes > 1
            ? R"( --nnodes="$SLURM_JOB_NUM_NODES" --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" --rdzv-endpoint="$MASTER_ADDR:$MASTER_PORT")"
            : R"( --master-addr=127.0.0.1 --master-port="$MASTER_PORT")";
  }
  // An interpreter may have options of its own, so it is run as any other program is.
  return fmt::format("{} {}{}", line, command[0].ends_with(".py") ? "" : "--no-python ", shell_line(command));
}

bool uses_srun(const SlurmJob& job) {
  return job.launcher == Launcher::srun || (job.launcher == Launcher::torchrun && job.nodes > 1);
}

bool starts_workers(const std::vector<std::string>& command) {
  return RE2::PartialMatch(shell_line(command),
                           R"(^(\S*python\S* (-\w )*)?(\S*/)?)"
                           R"((torchrun|accelerate launch|torch\.distributed\.(run|launch)) )");
}

std::string line_that_signals(const SlurmJob& job, bool is_own) {
  const std::string signal = is_own ? "USR1" : job.signal;
  if (uses_srun(job) && !job.is_supervised) return fmt::format(R"(scancel --signal={} "$this_job")", signal);
  // A launcher would die of the signal, or give its workers only a short time.
  const bool has_workers = !is_own && (job.launcher == Launcher::torchrun || starts_workers(job.command));
  return fmt::format(fmt::runtime(has_workers ? "pkill -{0} -P $job || kill -{0} $job" : "kill -{} $job"),
                     signal);
}

std::string supervised_line(const SlurmJob& job, const std::string& line) {
  std::vector<std::string> run{own_program(), "run",
                               "--signal",    job.signal,
                               "--grace",     fmt::format("{}s", 0.8 * static_cast<double>(grace_of(job)))};
  if (job.store) run.insert(run.end(), {"--store", *job.store});
  run.insert(run.end(), job.run_options.begin(), job.run_options.end());
  if (!uses_srun(job)) {
    if (job.checkpoints) run.insert(run.end(), {"--checkpoints", *job.checkpoints});
    return fmt::format("{} -- {}", shell_line(run), line);
  }
  return fmt::format(
      R"({} --checkpoints "$checkpoints" --nodes "$SLURM_JOB_NUM_NODES" -- srun --kill-on-bad-exit --unbuffered "${{node[@]}}" -- {})",
      shell_line(run), line);
}

std::string lines_that_find(const std::string& checkpoints, const SlurmJob& job) {
  const std::string digest =
      checksum(bytes_of(checkpoints + " " + command_without_secrets(job.command))).substr(0, 8);
  const bool is_a_trial = !job.line_prefix.empty();
  const std::string folder = shell_word(checkpoints);
  return fmt::format(
      kFindCheckpoints,
      fmt::arg("folder", is_a_trial ? fmt::format("$({}printf %s {})", job.line_prefix, folder) : folder),
      fmt::arg("program", shell_word(own_program().string())),
      fmt::arg("gathered", "shards-" + digest + (is_a_trial ? "-$TRAINFARE_TRIAL" : "")));
}

std::string line_of(const SlurmJob& job) {
  std::vector<std::string> command = job.command;
  if (command[0] == "trainfare") command[0] = own_program();
  std::string line = job.launcher == Launcher::torchrun ? torchrun_line(job, command) : shell_line(command);
  if (job.is_supervised) return supervised_line(job, line);
  // Slurm signals every process of a step, and torchrun would die of a signal that it has no handler for.
  if (uses_srun(job) && (job.launcher == Launcher::torchrun || starts_workers(command)) &&
      job.signal != "TERM")
    line = fmt::format(R"(sh -c 'trap "" {}; exec "$@"' sh {})", job.signal, line);
  return uses_srun(job) ? "srun --kill-on-bad-exit " + line : line;
}

void check(const SlurmJob& job) {
  check_repeatable(job.command);
  if (job.store && !job.is_supervised) {
    throw BadInput("{}", own_subcommand(job.command).empty()
                             ? "on several nodes or in a sweep, --store goes with --checkpoints"
                             : "give trainfare train its own --store, after --");
  }
  if (job.checkpoints && !own_subcommand(job.command).empty())
    throw BadInput("trainfare {} keeps its own checkpoints; leave out --checkpoints",
                   own_subcommand(job.command));
}

}  // namespace

bool can_find_outputs(const SlurmJob& job) {
  // The tasks of an array would all be taken for one job.
  return own_subcommand(job.command).empty() && !uses_srun(job) && job.nodes.value_or(1) == 1 &&
         !asks_for_an_array(job);
}

bool asks_for_an_array(const SlurmJob& job) {
  return std::ranges::any_of(job.sbatch_options, [](const std::string& option) {
    return RE2::PartialMatch(option, R"(^\s*(-{0,2}array|-?a)([= ]|$))");
  });
}

std::string slurm_script(const SlurmJob& job) {
  check(job);
  std::string text =
      "#!/bin/bash" + std::string(job.modules.empty() ? "\n" : " -l\n") + directives_of(job) + "\n";
  for (const std::string& modules : job.modules) {
    std::istringstream names(modules);
    for (std::string name; names >> name;)
      text += fmt::format("module load {} || exit 1\n", shell_word(name));
  }
  text += "export PYTHONUNBUFFERED=1\n" + job.preamble;
  if (job.launcher != Launcher::none) {
    text += "export MASTER_ADDR=${SLURMD_NODENAME} MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))\n";
    if (job.cpus_per_task && uses_srun(job)) text += "export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK\n";
  }
  if (job.is_supervised && job.launcher == Launcher::torchrun) text += torchrun_settings(job);
  if (job.checkpoints && uses_srun(job)) text += lines_that_find(*job.checkpoints, job);
  if (job.launcher == Launcher::srun && !own_subcommand(job.command).empty()) text += kChooseMpi;

  // trainfare says by its status whether it has finished. Another program may well save and exit with 0.
  const bool is_own = job.is_supervised || !own_subcommand(job.command).empty();
  text += fmt::format("tell_to_save() {{ {}; }}\n", line_that_signals(job, is_own));
  return text +
         fmt::format(kSupervision, fmt::arg("line", job.line_prefix + line_of(job)),
                     fmt::arg("most_requeues", job.most_requeues),
                     fmt::arg("patience", std::max<std::int64_t>(1, grace_of(job) * 9 / 10)),
                     fmt::arg("is_unfinished",
                              is_own ? R"({ [ $status = 75 ] || [[ $is_out_of_time && $status != 0 ]]; })"
                                     : R"({ [ $status = 75 ] || [ "$is_out_of_time" ]; })"));
}

std::vector<std::string> warnings_of(const SlurmJob& job) {
  std::vector<std::string> warnings;
  const bool launches_itself = std::ranges::any_of(job.command, [](const std::string& word) {
    return RE2::PartialMatch(word, R"(\b(srun|mpirun|mpiexec|deepspeed)\b)");
  });
  if (job.nodes > 1 && job.launcher == Launcher::none && !launches_itself) {
    warnings.push_back(
        fmt::format("the command will run on one of the {} nodes, unless it starts the others itself; add "
                    "--launcher srun or torchrun",
                    job.nodes.value_or(0)));
  }
  if (!job.is_supervised && own_subcommand(job.command).empty()) {
    warnings.push_back(
        fmt::format("the command gets SIG{} before the wall time and is then run again, so it must resume by "
                    "itself; --checkpoints DIR checks that it does",
                    job.signal));
  }
  return warnings;
}

std::optional<double> parse_wall_time(const std::string& text) {
  std::string days;
  std::array<std::string, 3> parts;
  if (!RE2::FullMatch(text, R"((?:(\d{1,4})-)?(\d{1,7})(?::(\d\d?))?(?::(\d\d?))?)", &days, parts.data(),
                      &parts[1], &parts[2]))
    return parse_seconds(text);
  double seconds = 86400 * parse_number(days).value_or(0);
  double unit = !days.empty() || !parts[2].empty() ? 3600 : 60;
  for (const std::string& part : parts)
    seconds += parse_number(part).value_or(0) * std::exchange(unit, unit / 60);
  return seconds;
}

}  // namespace trainfare::launch
