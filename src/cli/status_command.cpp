#include "base/text.h"
#include "cli/console.h"
#include "cli/store_options.h"
#include "report/run_text.h"
#include "supervise/known_arrivals.h"
#include "supervise/stored_job.h"

namespace trainfare::cli {
namespace {

class StatusCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"status",
            "Show the progress and spending of a job, from its store",
            {"s3://bucket/job", "drive:jobs/resnet --json"}};
  }

  void declare(Arguments& arguments) override {
    arguments.required({"URL", "", "The job's --store"}, address_.url);
    declare_credentials(arguments, address_);
    arguments.flag("--json", "Print its latest run record, without the curve", is_json_);
  }

  ExitCode run() override {
    supervise::StoredJob job = supervise::look_at(address_);
    supervise::remember_arrival(job.run, job.warnings);
    for (const std::string& warning : job.warnings) say("warning: ", warning);
    print_result(
        is_json_ ? to_json(job.run)
                 : report::job_status_text(job.run, report::Stored{job.checkpoints, job.checkpoint_bytes}));
    if (job.checkpoints > 0) suggest_next("fetch " + shell_word(address_.shown()) + " --out DIR", is_json_);
    return ExitCode::success;
  }

 private:
  store::Address address_;
  bool is_json_ = false;
};

}  // namespace

std::unique_ptr<Command> status_command() { return std::make_unique<StatusCommand>(); }

}  // namespace trainfare::cli
