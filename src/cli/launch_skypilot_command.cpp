#include <iostream>

#include "base/error.h"
#include "base/files.h"
#include "base/helper_process.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/console.h"
#include "launch/bundle.h"
#include "launch/skypilot.h"
#include "report/run_text.h"

namespace trainfare::cli {
namespace {

class LaunchSkypilotCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {
        "launch skypilot",
        "Rent a plan's row, and keep the job going through preemptions",
        {"--plan plan.json --row 4 --checkpoints out --dry-run -- python train.py",
         "--plan plan.json --row 4 --setup 'pip install -r requirements.txt' --data data --checkpoints out "
         "--store s3://bucket/job --budget 20 -- python train.py"}};
  }

  void declare(Arguments& arguments) override {
    arguments.option({"--plan", "FILE", "From trainfare plan --out"}, text_into(plan_));
    arguments.option({"--row", "N", "The row to rent (default: the plan's answer for the code as it stands)"},
                     count_into(row_, 1, 1'000'000));
    arguments.option({"--setup", "COMMAND", "A shell command that prepares each new machine"},
                     text_into(job_.setup));
    arguments.list({"--data", "[TARGET=]SOURCE", "A folder or bucket to copy there; may be repeated"},
                   job_.data);
    arguments.option({"--checkpoints", "DIR", "The folder that the command saves to and resumes from"},
                     text_into(job_.checkpoints));
    arguments.option({"--store", "URL", "s3:// or gs:// (default: a bucket that SkyPilot makes)"},
                     text_into(job_.store));
    arguments.option({"--budget", "DOLLARS", "Save and release the machine after spending this much"},
                     number_into(job_.budget_dollars, 1e-9, 1e12));
    arguments.option({"--name", "TEXT", "The job's name (default: the script's)"}, text_into(job_.name));
    arguments.flag("--yes", "Rent without asking", is_confirmed_);
    arguments.flag("--dry-run", "Print the task, and rent nothing", is_dry_run_);
    arguments.flag("--json", "Print the job's name, bucket and task", is_json_);
    arguments.command_after_dashes(job_.command);
  }

  ExitCode run() override {
    if (!plan_) throw BadInput("launch skypilot needs --plan FILE, from: trainfare plan RUN --out FILE");
    if (job_.command.empty()) throw BadInput("launch needs a command after --, such as: -- python train.py");
    job_.row = plan::load_row(*plan_, row_);
    job_.bundle = cache_folder() / "bundle";
    const launch::SkyTask task = sky_task(job_);
    if (!is_dry_run_ && !find_on_path("sky"))
      throw BadInput("there is no sky here. Install it with: pip install 'skypilot[{}]' && sky check",
                     job_.row.provider.value_or(""));
    for (const std::string& warning : task.warnings) say("warning: ", warning);
    say("", bill_text());
    if (!is_dry_run_ && !is_confirmed_) confirm();
    {
      const FolderLock lock(job_.bundle, FolderLock::IfTaken::wait);
      launch::make_bundle(job_.bundle);  // A task that names a missing folder is not valid.
      if (!is_dry_run_) hand_over(task);
    }
    if (is_json_) {
      print_result(json::to_text(std::map<std::string, std::optional<std::string>>{
                       {"name", task.name}, {"bucket", task.bucket}, {"task", task.yaml}}) +
                   "\n");
    } else {
      print_result(is_dry_run_ ? task.yaml : next_steps(task));
    }
    return ExitCode::success;
  }

 private:
  [[nodiscard]] std::string bill_text() const {
    const plan::SavedRow& row = job_.row;
    const auto dollars = [](const std::optional<double>& amount) {
      return format_dollars(amount.value_or(0));
    };
    return fmt::format(
        "Row {}: {} at {}{}, {} an hour as of {}. Expected: {} ({} to {}) in {}; {}. SkyPilot's controller, "
        "storage and egress cost more.",
        row.row, report::devices_text(row.device, row.device_count), row.provider.value_or(""),
        row.market == "spot" ? " spot" : "", dollars(row.price_per_hour), row.price_date.value_or("the plan"),
        dollars(row.cost), dollars(row.cost_low), dollars(row.cost_high), format_seconds(row.seconds),
        job_.budget_dollars ? "it stops at " + dollars(job_.budget_dollars) : "there is no --budget");
  }

  static void confirm() {
    fmt::print(stderr, "Rent it? [y/N] ");
    std::string answer;
    std::getline(std::cin, answer);
    if (letters_and_digits(answer) == "y" || letters_and_digits(answer) == "yes") return;
    if (!std::cin) say("", "");
    throw BadInput("nothing was rented; answer y, or add --yes");
  }

  static void hand_over(const launch::SkyTask& task) {
    const TemporaryFolder folder;
    const std::filesystem::path file = folder.path() / "task.yaml";
    write_file_atomically(file, bytes_of(task.yaml));
    const int status = run_in_view({"sky", "jobs", "launch", "--yes", "--detach-run", file.string()});
    if (status != 0)
      throw Error(
          "SkyPilot did not start the job, for the reason above. `sky check` tests your credentials, and "
          "`sky jobs queue` shows whether anything runs");
  }

  [[nodiscard]] std::string next_steps(const launch::SkyTask& task) const {
    const std::string store = job_.store ? shell_word(*job_.store) : "STORE";
    return fmt::format(
        "Launched {0}.\nWatch:   sky jobs logs --name {0}\nSpent:   trainfare status {1}\nResults: trainfare "
        "fetch {1} --out runs/{0}\nStop:    sky jobs cancel --name {0}\n{2}",
        task.name, store,
        task.bucket
            ? fmt::format("STORE is s3://{0} or gs://{0}; `sky storage ls` says which.\n", *task.bucket)
            : "");
  }

  launch::SkyJob job_;
  std::optional<std::filesystem::path> plan_;
  std::optional<std::int64_t> row_;
  bool is_confirmed_ = false;
  bool is_dry_run_ = false;
  bool is_json_ = false;
};

}  // namespace

std::unique_ptr<Command> launch_skypilot_command() { return std::make_unique<LaunchSkypilotCommand>(); }

}  // namespace trainfare::cli
