#include "base/error.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/store_options.h"
#include "report/run_text.h"
#include "supervise/known_arrivals.h"
#include "supervise/stored_job.h"

namespace trainfare::cli {
namespace {

class FetchCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"fetch",
            "Download a job's newest model and record from its store",
            {"gs://bucket/job --out runs/job"}};
  }

  void declare(Arguments& arguments) override {
    arguments.required({"URL", "", "The job's --store"}, address_.url);
    arguments.option({"--out", "DIR", "Where they go (default: fetched)"}, text_into(out_));
    declare_credentials(arguments, address_);
    arguments.flag("--json", "Print the run record", is_json_);
  }

  ExitCode run() override {
    supervise::StoredJob job = supervise::fetch(address_, out_);
    supervise::remember_arrival(job.run, job.warnings);
    for (const std::string& warning : job.warnings) say("warning: ", warning);
    const char* contents = job.run.provenance.command == record::Command::run
                               ? "the log and the checkpoint's files/"
                               : "the model";
    print_result(
        is_json_ ? to_json(job.run)
                 : report::job_status_text(job.run) +
                       printable(fmt::format("The record and {} are in {}", contents, out_.string())) + "\n");
    if (job.run.timing.seconds_per_step) suggest_next("plan " + shell_word(out_.string()), is_json_);
    return ExitCode::success;
  }

 private:
  store::Address address_;
  std::filesystem::path out_ = "fetched";
  bool is_json_ = false;
};

}  // namespace

std::unique_ptr<Command> fetch_command() { return std::make_unique<FetchCommand>(); }

}  // namespace trainfare::cli
