#include "base/text.h"
#include "cli/console.h"
#include "cli/job_options.h"
#include "report/comparison_text.h"

namespace trainfare::cli {
namespace {

class CompareCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"compare",
            "Set measured runs side by side, on equal work",
            {"runs/laptop runs/colab --epochs 100", "one-gpu.log four-gpus.log --steps 60000",
             "bench-laptop bench-server"}};
  }

  void declare(Arguments& arguments) override {
    arguments.list({"RUN", "", "Runs, folders that bench wrote, or logs"}, paths_, true);
    declare_size(arguments, size_, "The work, in the first run's steps (default: its whole job)");
    arguments.flag("--json", "Print the comparison as JSON", is_json_);
  }

  ExitCode run() override {
    check_size(size_);
    std::vector<record::RunRecord> runs;
    for (const std::string& path : paths_) {
      if (is_run(path)) {
        runs.push_back(record::load(path));
      } else if (const std::vector<record::RunRecord> within = runs_within(path); !within.empty()) {
        runs.insert(runs.end(), within.begin(), within.end());
      } else {
        show_warnings(runs.emplace_back(measure::measure_file(path, {})), true);
      }
    }
    const record::Comparison comparison = record::compare(runs, size_);
    print_result(is_json_ ? to_json(comparison) : report::comparison_text(comparison));
    if (runs.size() == paths_.size() && comparison.jobs.size() == 1) {
      std::string next = "plan";
      for (const std::string& path : paths_) next += " " + shell_word(path);
      suggest_next(next + size_options(size_), is_json_);
    }
    return ExitCode::success;
  }

 private:
  std::vector<std::string> paths_;
  record::JobSize size_;
  bool is_json_ = false;
};

}  // namespace

std::unique_ptr<Command> compare_command() { return std::make_unique<CompareCommand>(); }

}  // namespace trainfare::cli
