#include "cli/plan_options.h"

#include "base/byte_source.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/console.h"
#include "cli/price_refresh.h"
#include "market/filter.h"
#include "measure/notebook/measure_notebook.h"
#include "measure/run_folders.h"
#include "models/model_run.h"
#include "models/recipe.h"
#include "plan/sweep.h"
#include "predict/kernel_table.h"
#include "supervise/known_arrivals.h"
#include "supervise/stored_job.h"

namespace trainfare::cli {
namespace {

Accept with_default(double& target, const std::function<Accept(std::optional<double>&)>& acceptor) {
  return [&target, acceptor](const std::string& text) {
    std::optional<double> value;
    acceptor(value)(text);
    target = value.value_or(target);
  };
}

std::map<std::string, double> credits_in(const std::vector<std::string>& texts) {
  std::map<std::string, double> credits;
  for (const std::string& text : texts) {
    const std::size_t equals = std::min(text.find('='), text.size());
    const std::optional<std::string> provider = market::provider_named(text.substr(0, equals));
    const std::string amount = text.substr(std::min(equals + 1, text.size()));
    const std::optional<double> dollars = has_ambiguous_point(amount) ? std::nullopt : parse_amount(amount);
    if (!provider || !(dollars >= 0.0)) {
      throw BadInput("--credit needs a provider and dollars, as gcp=300, not '{}'", text);
    }
    credits[*provider] += dollars.value_or(0);
  }
  return credits;
}

}  // namespace

void Planning::declare(Arguments& arguments) {
  arguments.list({"RUN", "", "Runs of one job, or its logs or its store"}, paths_);
  arguments.option(
      {"--model", "ID|FOLDER|CONFIG.json", "Or a Hugging Face model, as meta-llama/Llama-3.1-8B"},
      text_into(model_));
  arguments.list(
      {"--with", "KEY=VALUE", "Plan for the job so changed, as batch=8 or count=16; may be repeated"},
      settings_);
  declare_size(arguments, request_.size, "The job's size in the first run's steps (default: its own length)");
  plan::Constraints& constraints = request_.constraints;
  arguments.option({"--deadline", "DURATION", "Choose the cheapest that ends in time"},
                   seconds_into(constraints.deadline_seconds));
  arguments.option({"--budget", "DOLLARS", "Choose the fastest that costs no more"},
                   number_into(constraints.budget_dollars, 0, 1e12));
  arguments.option({"--hour-value", "DOLLARS", "Choose by cost plus this for each hour of waiting"},
                   number_into(constraints.dollars_per_hour_waited, 0, 1e9));
  arguments.option({"--trials", "N", "Plan a sweep of this many runs of the job"},
                   count_into(request_.trials, 1, plan::kMostTrials));
  arguments.option({"--at-once", "N", "The most machines for a sweep (default: 8, or what a deadline needs)"},
                   count_into(request_.at_once, 1, plan::kMostTrials));
  arguments.list({"--only", "NAMES", "Keep these providers, markets or devices, as aws,spot,A100"},
                 request_.only);
  arguments.option({"--region", "NAME", "A region or a place, as us-east-1, tokyo or europe"},
                   text_into(request_.region));
  arguments.list({"--device", "DEVICE", "Show a row for this device; may be repeated"}, request_.devices);
  arguments.list({"--prices", "FILE", "Add your own offers: a CSV of name,device,count,price"}, price_files_);
  arguments.list({"--credit", "CLOUD=DOLLARS", "Count free credit, as gcp=300"}, credits_);
  arguments.option({"--own", "DEVICE", "Add a machine that you have, or might buy"},
                   text_into(request_.own_machine));
  arguments.option({"--purchase-price", "DOLLARS", "Say when buying it breaks even"},
                   number_into(request_.purchase_dollars, 0, 1e9));
  declare_assumptions(arguments);
  measurer_.declare(arguments);
  command_ = arguments.after_dashes();
}

void Planning::declare_assumptions(Arguments& arguments) {
  const auto any_duration = [](std::optional<double>& value) { return seconds_into(value, 0); };
  arguments.option(
      {"--memory", "GB", "What the job needs on each device, where the run does not show it"},
      [this](const std::string& text) {
        const std::size_t unit = std::min(text.find_first_of("gG"), text.size());
        const std::string name = letters_and_digits(text.substr(unit));
        const std::optional<double> gigabytes = parse_amount(text.substr(0, unit));
        if (!(gigabytes > 0.0) || (!name.empty() && name != "g" && name != "gb" && name != "gib"))
          throw BadInput("needs gigabytes, as 20 or 20GB");
        request_.memory_bytes = gigabytes.value_or(0) * (1 << 30U);
      });
  arguments.option({"--electricity", "DOLLARS", "For a kWh (default: 0.20)"},
                   with_default(request_.dollars_per_kilowatt_hour,
                                [](std::optional<double>& value) { return number_into(value, 0, 100); }));
  arguments.option(
      {"--setup", "DURATION", "From asking for a cloud machine to starting the job (default: 3min)"},
      with_default(request_.setup_seconds, any_duration));
  arguments.option({"--save-time", "DURATION", "To save a checkpoint, or to restore one (default: 20s)"},
                   with_default(request_.save_seconds, any_duration));
  arguments.option({"--capacity", "scarce|typical|plentiful", "Of spot machines (default: typical)"},
                   [this](const std::string& text) {
                     const std::map<std::string, double> ranks{
                         {"scarce", 0}, {"typical", 0.5}, {"plentiful", 1}};
                     if (!ranks.contains(letters_and_digits(text)))
                       throw BadInput("needs scarce, typical or plentiful");
                     request_.capacity_rank = ranks.at(letters_and_digits(text));
                   });
}

std::vector<record::RunRecord> Planning::gather_runs() {
  check_size(request_.size);
  if (request_.at_once && !request_.trials) throw BadInput("--at-once goes with --trials");
  request_.credit_dollars = credits_in(credits_);
  std::ignore = market::Filter(request_.only);
  if (model_) return {run_of_model(*model_)};
  if (const auto setting = std::ranges::find_if(settings_, models::is_model_setting);
      setting != settings_.end())
    throw BadInput("--with {} goes only with --model; change the script instead", printable(*setting));
  request_.changes = trace::changes_in(settings_);
  std::vector<std::string> files;
  std::vector<record::RunRecord> stored;
  for (const std::string& path : paths_) {
    if (supervise::names_a_store(path)) {
      stored.push_back(supervise::look_at({path}).run);
    } else {
      files.push_back(path);
    }
  }
  const bool has_only_stores = files.empty() && !stored.empty() && command_->empty();
  for (record::RunRecord& run : stored) measure::complete(run, measurer_.options, !has_only_stores);
  if (has_only_stores) {
    measurer_.measure_without_file(true);  // It refuses the options for timing a job.
    return stored;
  }
  std::vector<record::RunRecord> runs = measurer_.gather_runs(files, request_.size);
  runs.insert(runs.end(), stored.begin(), stored.end());
  return runs;
}

record::RunRecord Planning::run_of_model(const std::string& model) {
  if (!paths_.empty() || !command_->empty()) throw BadInput("give only one of RUN, --model and -- COMMAND");
  measurer_.measure_without_file(true);  // It refuses the options for timing a job.
  const measure::Options& options = measurer_.options;
  if (options.batch_per_device) throw BadInput("with --model, give --with batch=N in place of --batch");
  if (options.precision) throw BadInput("with --model, give --with precision=NAME in place of --precision");
  if (options.device || options.device_count || options.price_per_hour || options.pattern ||
      !options.overrides.empty())
    throw BadInput(
        "--on, --count, --price, --read and --pattern describe a run; with --model, use --device or --own");

  models::ModelRun made = models::run_of(model, settings_);
  model_notes_ = std::move(made.notes);
  model_warnings_ = std::move(made.warnings);
  request_.changes = made.changes;
  made.run.name = options.name.value_or(made.run.name);
  return std::move(made.run);
}

plan::Plan Planning::plan_for(const std::vector<record::RunRecord>& runs) {
  offer_to_refresh_for_plan();
  request_.runs = runs;
  const std::vector<record::RunRecord> arrivals = supervise::arrivals_for(runs);
  request_.runs.insert(request_.runs.end(), arrivals.begin(), arrivals.end());
  add_custom_offers();
  auto [calibration_notes, warnings] = predict::use_saved_tables();
  plan::Plan plan = make_plan(request_, market::current_prices(warnings));
  plan.notes.insert(plan.notes.begin(), calibration_notes.begin(), calibration_notes.end());
  plan.notes.insert(plan.notes.begin(), model_notes_.begin(), model_notes_.end());
  for (const record::RunRecord& run : arrivals) {
    plan.warnings.push_back(
        fmt::format("This uses the step that {} took, on {}.", run.name, run.hardware.device.value_or("")));
  }
  std::ranges::copy(model_warnings_, std::back_inserter(plan.warnings));
  for (const std::string& warning : warnings) say("warning: ", warning);
  return plan;
}

void Planning::add_custom_offers() {
  request_.custom_offers.clear();
  std::vector<std::string> labels;
  for (const record::RunRecord& run : request_.runs) {
    if (run.hardware.device) labels.push_back(*run.hardware.device);
  }
  for (const std::string& file : price_files_)
    std::ranges::move(market::read_custom_offers(file, labels), std::back_inserter(request_.custom_offers));
}

std::vector<std::string> Planning::command_to_launch() const {
  const bool is_as_planned = !command_->empty() && !request_.size.is_given() && settings_.empty() &&
                             !measure::is_a_notebook(*command_);
  return is_as_planned ? *command_ : std::vector<std::string>();
}

ExitCode Planning::exit_code() const {
  const bool has_failed = paths_.empty() && request_.runs.front().status == record::Status::failed;
  return has_failed ? ExitCode::job_failed : ExitCode::success;
}

void check_replaceable(const std::filesystem::path& path, std::string_view mark, std::string_view kind) {
  if (std::error_code ignored; std::filesystem::exists(path, ignored)) {
    ByteSource source = open_file(path);
    const std::string start = peek(source);
    if (!start.empty() && start.find(mark) == std::string::npos)
      throw BadInput("{} exists and is not a {}; choose another --out", path.string(), kind);
  }
  if (path.has_parent_path()) make_folder(path.parent_path());
}

}  // namespace trainfare::cli
