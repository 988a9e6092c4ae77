#include "launch/skypilot.h"

#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "base/checksum.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/system.h"
#include "base/text.h"
#include "base/units.h"
#include "launch/job_command.h"
#include "record/run_record.h"

namespace trainfare::launch {
namespace {

constexpr const char* kRemoteBundle = "~/.trainfare";
constexpr const char* kMountedStore = "/trainfare-store";

// JSON's strings are YAML's too.
std::string scalar(const std::string& text) { return json::to_text(text); }

std::string block(const std::string& text) {
  std::istringstream lines(text);
  std::string indented = "|\n";
  for (std::string line; std::getline(lines, line);) indented += "  " + line + "\n";
  return indented;
}

// As SkyPilot's catalogues spell it.
std::string accelerator_of(const plan::SavedRow& row) {
  const std::string instance = row.instance.value_or("");
  std::string name;
  if (row.provider == "vast" && RE2::PartialMatch(instance, R"(^\d+x-([^-]+)-)", &name)) {
    RE2::GlobalReplace(&name, "^Tesla_|^Q_|_(SXM4?|PCIE|NVL)$|S?_Ti$|_", "");
    RE2::Replace(&name, "Ada$", "-Ada");
    return name;
  }
  if (instance.starts_with("a3-mega")) return "H100-MEGA";
  const std::map<std::string, std::string> odd{{"quadro-rtx-6000", "RTX6000"}, {"rtx-a6000", "A6000"}};
  if (odd.contains(row.device)) return odd.at(row.device);
  name = row.device.starts_with("a100-80gb") ? "a100-80gb"
         : row.device.starts_with("rtx")     ? letters_and_digits(row.device)
                                             : row.device.substr(0, row.device.find('-'));
  if (row.device == "v100-32gb-sxm" && row.provider == "azure") name = "v100-32gb";
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return name;
}

std::string resources_of(const plan::SavedRow& row) {
  const std::string provider = row.provider.value_or("");
  if (!std::set<std::string>{"aws", "azure", "gcp", "lambda", "vast"}.contains(provider)) {
    throw BadInput(
        "row {} is {}, which SkyPilot cannot rent; choose a row of aws, azure, gcp, lambda or vast", row.row,
        provider.empty()       ? "a device with no offer"
        : provider == "local"  ? "your own machine"
        : provider == "custom" ? "an offer of your own"
                               : provider);
  }
  // Vast's listings come and go, so any host will do that is about as cheap.
  const bool is_listing = provider == "vast";
  std::string text = fmt::format("  cloud: {}\n", provider);
  if (row.region && !is_listing) text += fmt::format("  region: {}\n", scalar(*row.region));
  if (row.device.starts_with("tpu")) {
    text += fmt::format("  accelerators: {}\n", scalar(row.instance.value_or(row.device)));
  } else {
    // With no instance type SkyPilot takes the cheapest that has them, from a newer list than the plan's.
    text += fmt::format("  accelerators: {}\n",
                        scalar(fmt::format("{}:{}", accelerator_of(row), row.device_count)));
  }
  if (is_listing && row.price_per_hour)
    text += fmt::format("  max_hourly_cost: {:.3f}\n", 1.25 * *row.price_per_hour);
  return text + fmt::format("  use_spot: {}\n  job_recovery:\n    recover_on_exit_codes: [75]\n",
                            row.market == "spot");
}

// A relative path is found at the same place there, so that the command needs no change.
std::string mount_of(const std::string& data) {
  std::string target;
  std::string source;
  RE2::FullMatch(data, "(?s)(?:([^=:]+)=)?(.*)", &target, &source);
  if (std::error_code ignored; std::filesystem::exists(data, ignored)) target.clear(), source = data;
  const bool is_bucket = source.find("://") != std::string::npos;
  if (std::error_code ignored; !is_bucket && !std::filesystem::exists(source, ignored))
    throw BadInput("--data {} does not exist", source);
  std::filesystem::path place = !target.empty() ? target
                                : is_bucket     ? record::name_of_folder(source)
                                                : source;
  place = (place / "").lexically_normal().parent_path();
  if (place.is_relative() && !place.native().starts_with('~'))
    place = ("~/sky_workdir" / place).lexically_normal();
  if (place.is_relative() && !place.native().starts_with("~/"))
    throw BadInput("--data {} lies too far above this folder; give it as TARGET=SOURCE", data);
  return fmt::format("  {}: {}\n", scalar(place.string()),
                     scalar(is_bucket ? source : std::filesystem::canonical(source).string()));
}

// `trainfare train` saves into its run's folder.
void adopt_own_run(SkyJob& job, const std::string& name) {
  std::vector<std::string>& command = job.command;
  for (std::size_t i = 0; i < command.size(); ++i) {
    if (command[i] == "--out" && i + 1 < command.size()) job.checkpoints = command[i + 1];
    if (command[i].starts_with("--out=")) job.checkpoints = command[i].substr(command[i].find('=') + 1);
  }
  if (!job.checkpoints) job.checkpoints = "trained/" + name;
  if (std::ranges::none_of(command, [](const std::string& word) { return word.starts_with("--out"); }))
    command.insert(command.end(), {"--out", *job.checkpoints});
  command[0] = "trainfare";
}

std::string run_line(const SkyJob& job, const std::string& name, bool is_own) {
  const plan::SavedRow& row = job.row;
  std::vector<std::string> words{
      "trainfare", "run",      "--checkpoints", job.checkpoints.value_or("checkpoints"),
      "--name",    name,       "--store",       job.store.value_or(kMountedStore),
      "--on",      row.device, "--count",       std::to_string(row.device_count)};
  const auto add = [&](std::initializer_list<std::string> more) { words.insert(words.end(), more); };
  const bool has_metadata = row.provider == "aws" || row.provider == "gcp" || row.provider == "azure";
  if (job.store && has_metadata) add({"--machine-credentials"});
  if (row.market == "spot" && has_metadata) add({"--notice", row.provider.value_or("")});
  if (row.price_per_hour) add({"--price", fmt::format("{}", *row.price_per_hour)});
  if (job.budget_dollars) add({"--budget", fmt::format("{}", *job.budget_dollars), "--fail-at-limit"});
  if (is_own) add({"--logs", ".lock", "--logs", std::string(record::kFileName)});
  return fmt::format("{} -- {}", shell_line(words), shell_line(job.command));
}

std::vector<std::string> doubts_about(const SkyJob& job) {
  std::vector<std::string> warnings;
  const plan::SavedRow& row = job.row;
  if (!job.checkpoints)
    warnings.emplace_back(
        "with no --checkpoints, only what the command saves in checkpoints/ outlives the machine");
  if (job.budget_dollars && row.cost_high > job.budget_dollars)
    warnings.push_back(fmt::format("the budget may stop the job early: it could cost {}",
                                   format_dollars(row.cost_high.value_or(0))));
  if (row.device_count > 1 && !row.device.starts_with("tpu"))
    warnings.push_back(fmt::format(
        "the row's time holds only if the command uses all {} GPUs, as under torchrun", row.device_count));
  if (std::ranges::count(row.caveats, "not-portable") > 0)
    warnings.emplace_back("the job must have been ported to a TPU");
  return warnings;
}

}  // namespace

SkyTask sky_task(SkyJob job) {
  check_repeatable(job.command);
  const std::string subcommand = own_subcommand(job.command);
  if (!subcommand.empty() && subcommand != "train")
    throw BadInput("give the training command itself after --; it is wrapped in trainfare run");
  if (job.store && !job.store->starts_with("s3://") && !job.store->starts_with("gs://"))
    throw BadInput(
        "--store needs s3:// or gs://, which a new machine can reach; without it SkyPilot makes a bucket");
  if (job.budget_dollars && !job.row.price_per_hour) throw BadInput("--budget needs a row with a price");
  SkyTask task{.name = job_name(job.name.value_or(""), job.command)};
  if (!subcommand.empty()) adopt_own_run(job, task.name);

  std::string mounts = fmt::format("  {}: {}\n", kRemoteBundle, scalar(job.bundle.string()));
  for (const std::string& data : job.data) mounts += mount_of(data);
  if (!job.store) {
    // Buckets share one namespace with all the world. The same job gets the same one, and so resumes.
    const std::string identity =
        host_name() + std::filesystem::current_path().string() + shell_line(job.command);
    task.bucket = fmt::format("trainfare-{}-{}", task.name, checksum(bytes_of(identity)).substr(0, 10));
    mounts += fmt::format("  {}:\n    name: {}\n    mode: MOUNT\n", kMountedStore, *task.bucket);
  }
  // Files reach a managed job by way of a bucket, which forgets that they are programs.
  const std::string start = fmt::format("chmod +x {0}/bin/*\nexport PATH={0}/bin:$PATH\n", kRemoteBundle);
  task.yaml = fmt::format("name: {}\nresources:\n{}workdir: {}\nfile_mounts:\n{}{}run: {}", scalar(task.name),
                          resources_of(job.row), scalar(std::filesystem::current_path().string()), mounts,
                          job.setup ? "setup: " + scalar(*job.setup) + "\n" : "",
                          block(start + run_line(job, task.name, !subcommand.empty())));
  task.warnings = doubts_about(job);
  return task;
}

}  // namespace trainfare::launch
