#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/console.h"
#include "cli/plan_options.h"
#include "report/page/report.h"
#include "report/table.h"

namespace trainfare::cli {
namespace {

constexpr std::size_t kMostReportedRuns = 200;

// Runs of different reference workloads are different jobs.
std::vector<report::Job> jobs_among(const std::vector<record::RunRecord>& runs, const record::JobSize& size) {
  const record::Comparison all = record::compare(runs, size);
  std::vector<report::Job> jobs;
  for (const record::Comparison::Job& kind : all.jobs) {
    report::Job& job = jobs.emplace_back();
    for (std::size_t i = 0; i < runs.size(); ++i) {
      if (all.rows[i].workload != kind.workload) continue;
      job.runs.push_back(runs[i]);
      job.comparison.rows.push_back(all.rows[i]);
    }
  }
  return jobs;
}

class ReportCommand final : public Command {
 public:
  [[nodiscard]] Help help() const override {
    return {"report",
            "Write a plan and its runs as one page to share",
            {"runs/laptop runs/colab --epochs 90 --out report.html",
             "train.log --on T4 --steps 100k --budget 20 --out report.md"}};
  }

  void declare(Arguments& arguments) override {
    arguments.option({"--out", "FILE.html|FILE.md", "The page, or its tables (default: report.html)"},
                     [this](const std::string& text) {
                       out_ = text;
                       const std::string kind = letters_and_digits(out_.extension().string());
                       is_markdown_ = kind == "md" || kind == "markdown";
                       if (!is_markdown_ && kind != "html" && kind != "htm")
                         throw BadInput("needs a name that ends in .html or .md");
                     });
    arguments.flag("--all", "List every row", shows_all_);
    arguments.flag("--json", "Print the first job's plan as JSON", is_json_);
    planning_.declare(arguments);
  }

  ExitCode run() override {
    check_replaceable(out_, report::kReportMark, "report");
    const std::vector<record::RunRecord> runs = planning_.gather_runs();
    if (runs.size() > kMostReportedRuns)
      throw BadInput("a report takes up to {} runs, not {}", kMostReportedRuns, runs.size());
    std::vector<report::Job> jobs = jobs_among(runs, planning_.request().size);
    std::string answers;
    for (report::Job& job : jobs) {
      job.plan = planning_.plan_for(job.runs);
      job.assumptions = assumptions();
      answers += report::wrap((jobs.size() > 1 ? job.plan.name + ": " : "") + report::answer_of(job.plan));
    }
    write_file_atomically(
        out_, bytes_of(is_markdown_ ? report_markdown(jobs, shows_all_) : report_html(jobs, shows_all_)));
    print_result(is_json_ ? to_json(jobs.front().plan)
                          : fmt::format("{}\nThe report is in {}\n", answers, printable(out_.string())));
    return planning_.exit_code();
  }

 private:
  [[nodiscard]] std::vector<std::string> assumptions() const {
    const plan::Request& request = planning_.request();
    std::vector<std::string> notes{
        fmt::format("Saving a checkpoint, or restoring one, takes {}. Spot capacity is {}.",
                    format_seconds(request.save_seconds),
                    request.capacity_rank == 0   ? "scarce"
                    : request.capacity_rank == 1 ? "plentiful"
                                                 : "typical")};
    for (const auto& [provider, dollars] : request.credit_dollars)
      notes.push_back(fmt::format("Costs at {} are after {} of credit.", provider, format_dollars(dollars)));
    for (const std::string& names : request.only)
      notes.push_back(fmt::format("Offers are limited to {}.", names));
    return notes;
  }

  Planning planning_;
  std::filesystem::path out_ = "report.html";
  bool is_markdown_ = false;
  bool shows_all_ = false;
  bool is_json_ = false;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace trainfare::cli
