#include <re2/re2.h>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/job_options.h"
#include "cli/store_options.h"
#include "launch/job_command.h"
#include "launch/slurm_array.h"
#include "launch/slurm_queue.h"
#include "launch/trials.h"
#include "plan/sweep.h"
#include "report/launch_text.h"

namespace trainfare::cli {
namespace {

class LaunchSlurmCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"launch slurm",
            "Submit a job that saves before its wall time and requeues until it is done",
            {"--partition gpu --gpus a100:1 --time 8h -- python train.py",
             "--trials 40 --gpus 1 --checkpoints out -- python train.py --seed {trial} --save-to out",
             "--nodes 2 --gpus 4 --launcher torchrun --module cuda --dry-run -- train.py",
             "--nodes 4 --cpus 32 --launcher srun --wait -- trainfare train cifar10"}};
  }

  void declare(Arguments& arguments) override {
    declare_resources(arguments);
    arguments.list({"--module", "NAME", "A module to load; may be repeated"}, job_.modules);
    arguments.list({"--sbatch", "OPTION", "Any other option, as --sbatch=--constraint=a100; may be repeated"},
                   job_.sbatch_options);
    arguments.option({"--launcher", "srun|torchrun", "Start the command on every node"},
                     [this](const std::string& text) {
                       const std::string name = letters_and_digits(text);
                       if (name != "srun" && name != "torchrun") throw BadInput("needs srun or torchrun");
                       job_.launcher = name == "srun" ? launch::Launcher::srun : launch::Launcher::torchrun;
                     });
    arguments.option({"--checkpoints", "DIR", "Where the command saves; trainfare run then supervises it"},
                     text_into(job_.checkpoints));
    arguments.option({"--store", "URL", "Where to keep the checkpoints off the cluster"},
                     text_into(job_.store));
    arguments.option({"--signal", "NAME", "What tells the command to save and end (default: TERM)"},
                     [this](const std::string& text) { job_.signal = signal_named(text).first; });
    arguments.option(
        {"--grace", "DURATION", "How long before the wall time (default: 2min, or a quarter of it)"},
        seconds_into(job_.grace_seconds, 1));
    arguments.option({"--requeues", "N", "Give up after this many (default: 100)"},
                     count_into(requeues_, 0, 100'000));
    arguments.option(
        {"--trials", "N", "Submit an array of this many; {trial} in the command is each one's number"},
        count_into(trials_, 1, plan::kMostTrials));
    arguments.option({"--at-once", "N", "The most trials that run at the same time"},
                     count_into(at_once_, 1, plan::kMostTrials));
    arguments.option({"--budget", "DOLLARS", "Stop after spending this much on all trials"},
                     number_into(budget_dollars_, 1e-9, 1e12));
    arguments.option({"--price", "DOLLARS", "For --budget: what an hour of one job costs"},
                     number_into(price_per_hour_, 1e-9, 1e9));
    arguments.option({"--name", "TEXT", "The job's name (default: the script's)"}, text_into(job_.name));
    arguments.option({"--log", "FILE", "As sbatch's --output (default: NAME-%j.log)"}, text_into(job_.log));
    arguments.flag("--wait", "Follow the job to its end, and exit with its status", waits_);
    arguments.flag("--dry-run", "Print the script, and submit nothing", is_dry_run_);
    arguments.flag("--json", "Print the job's id, log and script", is_json_);
    arguments.command_after_dashes(job_.command);
  }

  ExitCode run() override {
    if (job_.command.empty())
      throw BadInput("launch needs a command after --, as in: trainfare launch slurm -- python train.py");
    refuse_notebook(job_.command);
    job_.most_requeues = requeues_.value_or(job_.most_requeues);
    const Console console = launch_console();
    const bool wants_supervision =
        job_.store || price_per_hour_ || launch::names_a_resumable_script(job_.command);
    job_.is_supervised = job_.checkpoints || (wants_supervision && !trials_ && can_find_outputs(job_));
    add_budget();
    if (at_once_ && !trials_) throw BadInput("--at-once goes with --trials");
    if (trials_) job_ = launch::as_array(job_, {*trials_, at_once_}, console);
    const std::string script = slurm_script(job_);
    for (const std::string& warning : warnings_of(job_)) console.warn(warning);

    const std::optional<std::string> id =
        is_dry_run_ ? std::nullopt : std::optional(launch::submit(script, console));
    const std::optional<std::string> log = trials_ ? job_.log : id ? launch::log_of(*id) : std::nullopt;
    if (is_json_) {
      print_result(json::to_text(std::map<std::string, std::optional<std::string>>{
                       {"job_id", id}, {"log", log}, {"script", script}}) +
                   "\n");
    } else {
      print_result(!id       ? script
                   : trials_ ? report::submitted_array_text(*id, *trials_, log.value_or(""))
                             : report::submitted_text(*id, log));
    }
    if (!id || !waits_) return ExitCode::success;
    catch_stop_signals();
    const std::optional<int> status =
        trials_ ? launch::follow_array(*id, *trials_, console) : launch::follow(*id, console);
    if (!status) console.tell(fmt::format("Job {} goes on.", *id));
    return status ? static_cast<ExitCode>(*status) : ExitCode::interrupted;
  }

 private:
  void add_budget() {
    if (budget_dollars_ && !price_per_hour_)
      throw BadInput("--budget needs --price, one job's dollars an hour");
    if (!price_per_hour_) return;
    if (!job_.is_supervised)
      throw BadInput("--budget and --price go with --checkpoints, so that a stop loses no work");
    job_.run_options = {"--price", fmt::format("{}", *price_per_hour_)};
    if (!budget_dollars_) return;
    const double share = launch::share_of(*budget_dollars_, trials_.value_or(1));
    job_.run_options.insert(job_.run_options.end(),
                            {"--budget", fmt::format("{}", share), "--fail-at-limit"});
  }

  void declare_resources(Arguments& arguments) {
    arguments.option({"--partition", "NAME", "The queue"}, text_into(job_.partition));
    arguments.option({"--account", "NAME", "Who is charged"}, text_into(job_.account));
    arguments.option({"--qos", "NAME", "The quality of service"}, text_into(job_.qos));
    arguments.option({"--nodes", "N", "Nodes"}, count_into(job_.nodes, 1, 1'000'000));
    arguments.option({"--tasks-per-node,--ntasks-per-node", "N",
                      "The launcher's processes on each (default: one for each GPU)"},
                     count_into(job_.tasks_per_node, 1, 65'000));
    arguments.option({"--cpus,--cpus-per-task", "N", "Cores for each task"},
                     count_into(job_.cpus_per_task, 1, 65'000));
    arguments.option({"--memory,--mem", "SIZE", "On each node, as 32G"}, [this](const std::string& text) {
      std::string digits;
      std::string unit;
      if (!RE2::FullMatch(text, R"((?i)(\d+) ?(?:([KMGT])(?:i?B)?)?)", &digits, &unit) ||
          (unit.empty() && digits != "0"))
        throw BadInput("needs a whole number with its unit, as 32G or 500M");
      job_.memory = digits + (unit.empty() ? "" : std::string(1, static_cast<char>(std::toupper(unit[0]))));
    });
    arguments.option({"--gpus", "[TYPE:]N", "On each node, as 2 or a100:4"}, [this](const std::string& text) {
      std::string type;
      std::string count;
      if (!RE2::FullMatch(text, R"((?:gpu:)?(?:([\w.-]*[A-Za-z][\w.-]*)(?::|$))?([1-9]\d{0,3})?)", &type,
                          &count))
        throw BadInput("needs a count, or a type and a count, as a100:4");
      job_.gpu_type = type.empty() ? std::nullopt : std::optional(type);
      job_.gpus_per_node = count.empty() ? 1 : std::stoll(count);
    });
    arguments.option({"--time", "DURATION", "The wall time of each session, as 8h or 1-00:00:00"},
                     [this](const std::string& text) {
                       job_.time_seconds = launch::parse_wall_time(text);
                       if (!(job_.time_seconds > 0.0 && job_.time_seconds < 1e9))
                         throw BadInput("needs a duration, as 8h, 90min or 1-00:00:00");
                     });
  }

  launch::SlurmJob job_;
  std::optional<std::int64_t> requeues_;
  std::optional<std::int64_t> trials_;
  std::optional<std::int64_t> at_once_;
  std::optional<double> budget_dollars_;
  std::optional<double> price_per_hour_;
  bool waits_ = false;
  bool is_dry_run_ = false;
  bool is_json_ = false;
};

}  // namespace

std::unique_ptr<Command> launch_slurm_command() { return std::make_unique<LaunchSlurmCommand>(); }

}  // namespace trainfare::cli
