#include "base/error.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "plan/planner.h"
#include "report/plan_text.h"

namespace trainfare::cli {
namespace {

class PlanCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"plan",
            "Say what a job takes and costs here and on cloud machines",
            {"runs/deep-mnist --steps 20000",
             "runs/bench/cifar10 --epochs 100 --dataset-size 50000 --device 'RTX 3090'"}};
  }

  void declare(Arguments& arguments) override {
    plan::JobSize& size = request_.size;
    arguments.list({"RUN", "", "Folders of runs of one job, or their run.json"}, runs_, true);
    arguments.option({"--steps", "N", "The job's size in the first run's steps (default: its own length)"},
                     count_into(size.steps, 1, kMostSteps));
    arguments.option({"--examples", "N", "Or in examples"}, count_into(size.examples, 1, 1000 * kMostSteps));
    arguments.option({"--epochs", "N", "Or in epochs"}, number_into(size.epochs, 1e-3, 1e6));
    arguments.option({"--dataset-size", "N", "Examples in an epoch (default: the first run's)"},
                     count_into(size.dataset_size, 1, kMostSteps));
    arguments.list({"--device", "DEVICE", "Add a row for this device; may be repeated"}, request_.devices);
    arguments.flag("--json", "Print the plan as JSON", is_json_);
  }

  ExitCode run() override {
    const plan::JobSize& size = request_.size;
    if ((size.steps && (size.examples || size.epochs)) || (size.examples && size.epochs)) {
      throw BadInput("give only one of --steps, --examples and --epochs");
    }
    for (const std::string& run : runs_) request_.runs.push_back(record::load(run));
    const plan::Plan plan = make_plan(request_, plan::built_in_offers());
    print_result(is_json_ ? to_json(plan) : report::plan_text(plan));
    if (request_.devices.empty()) suggest_next("devices  # what else --device can add", is_json_);
    return ExitCode::success;
  }

 private:
  std::vector<std::string> runs_;
  plan::Request request_;
  bool is_json_ = false;
};

}  // namespace

std::unique_ptr<Command> plan_command() { return std::make_unique<PlanCommand>(); }

}  // namespace trainfare::cli
