#include "launch/skypilot.h"

#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "base/checksum.h"
#include "base/error.h"
#include "base/files.h"
#include "base/helper_process.h"
#include "base/json.h"
#include "base/system.h"
#include "base/text.h"
#include "base/units.h"
#include "launch/bundle.h"
#include "launch/cloud_access.h"
#include "launch/expectations.h"
#include "launch/job_command.h"
#include "launch/remote_command.h"
#include "launch/remote_python.h"
#include "launch/sky_resources.h"
#include "launch/sky_sweep.h"
#include "record/run_record.h"

namespace trainfare::launch {
namespace {

namespace fs = std::filesystem;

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

struct DataMount {
  std::string source;
  fs::path place;  // Absolute, or under "~/".

  [[nodiscard]] bool is_bucket() const { return source.find("://") != std::string::npos; }
};

// A relative path is found at the same place there, so that the command needs no change.
DataMount mount_of(const std::string& data) {
  std::string target;
  DataMount mount;
  RE2::FullMatch(data, "(?s)(?:([^=:]+)=)?(.*)", &target, &mount.source);
  if (std::error_code ignored; fs::exists(data, ignored)) target.clear(), mount.source = data;
  if (std::error_code ignored; !mount.is_bucket() && !fs::exists(mount.source, ignored))
    throw BadInput("--data {} does not exist", mount.source);
  fs::path& place = mount.place;
  place = !target.empty() ? target : mount.is_bucket() ? record::name_of_folder(mount.source) : mount.source;
  place = (place / "").lexically_normal().parent_path();
  if (place.is_relative() && !place.native().starts_with('~'))
    place = ("~/sky_workdir" / place).lexically_normal();
  if (place.is_relative() && !place.native().starts_with("~/"))
    throw BadInput("--data {} lies too far above this folder; give it as TARGET=SOURCE", data);
  return mount;
}

// Shell lines that copy a bucket's file or folder to its place.
std::string rclone_copy_of(const DataMount& mount) {
  const bool is_s3 = mount.source.starts_with("s3://");
  const std::string path = shell_word(mount.source.substr(mount.source.find("://") + 3));
  const std::string& place = mount.place.native();
  const bool is_at_home = mount.place.is_relative();
  const std::string target = is_at_home ? "~/" + shell_word(place.substr(2)) : shell_word(place);
  const std::string rights = is_at_home ? ""
                                        : fmt::format("sudo mkdir -p {0} && sudo chown \"$(id -u)\" {0} && ",
                                                      shell_word(mount.place.parent_path().string()));
  return fmt::format(
      "{}rclone copyto {}{} {} || exit 1\n", rights,
      is_s3
          ? R"(--s3-provider=Other --s3-region="$AWS_REGION" --s3-endpoint="$AWS_ENDPOINT_URL" :s3,env_auth:)"
          : ":gcs,env_auth:",
      path, target);
}

fs::path bundle_folder() { return cache_folder() / "bundle"; }

// One for each working folder. It outlasts the launch, since SkyPilot may read it again for a new machine.
fs::path staging_folder() {
  return cache_folder() / "staged" / checksum(bytes_of(fs::current_path().string())).substr(0, 16);
}

// It holds the name of the cloud where the bucket was made.
fs::path bucket_note(const std::string& bucket) { return cache_folder() / "buckets" / bucket; }

// Buckets share one namespace with all the world. The same job gets the same one, and so resumes.
SkyTask::Bucket bucket_for(const SkyJob& job, std::string name, const std::string& cloud) {
  RE2::GlobalReplace(&name, "g[o0]{2}gle", "g");  // Google allows it in no name.
  const std::string identity = host_name() + fs::current_path().string() + shell_line(job.command);
  SkyTask::Bucket bucket{fmt::format("trainfare-{}-{}", name, checksum(bytes_of(identity)).substr(0, 10)),
                         cloud};
  if (std::error_code ignored; fs::exists(bucket_note(bucket.name), ignored)) {
    const std::string noted = read_file(bucket_note(bucket.name), 1024);
    if (noted == "aws" || noted == "gcp" || noted == "azure" || noted == "s3" || noted == "gs")
      bucket.cloud = noted;
  }
  return bucket;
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

bool finds_outputs(const SkyJob& job) {
  return !job.checkpoints && job.row.needs.shows_its_outputs(job.row.trials.has_value());
}

std::string run_line(const SkyJob& job, const SkyTask& task, bool is_own, bool owns_store) {
  const plan::SavedRow& row = job.row;
  std::vector<std::string> words{"trainfare", "run"};
  const auto add = [&](std::initializer_list<std::string> more) { words.insert(words.end(), more); };
  if (!finds_outputs(job)) add({"--checkpoints", job.checkpoints.value_or("checkpoints")});
  add({"--name", task.name, "--store", job.store.value_or(kMountedStore)});
  add({"--on", row.device, "--count", std::to_string(row.device_count)});
  const bool has_metadata = row.provider == "aws" || row.provider == "gcp" || row.provider == "azure";
  if (owns_store) add({"--machine-credentials"});
  if (row.pricing == market::Pricing::spot && has_metadata) add({"--notice", row.provider.value_or("")});
  add({"--price", fmt::format("{}", task.quote.price_per_hour)});
  if (job.budget_dollars) add({"--budget", fmt::format("{}", *job.budget_dollars), "--fail-at-limit"});
  add({"--planned", record::to_argument(task.planned)});
  if (is_own) add({"--logs", ".lock", "--logs", std::string(record::kFileName)});
  words.insert(words.end(), job.run_options.begin(), job.run_options.end());
  return fmt::format("{} -- {}", shell_line(words), shell_line(job.command));
}

std::vector<std::string> warnings_about(const SkyJob& job, const plan::Quote& quote) {
  std::vector<std::string> warnings;
  const plan::SavedRow& row = job.row;
  if (!job.checkpoints && !finds_outputs(job))
    warnings.emplace_back(
        "with no --checkpoints, only what the command saves in checkpoints/ outlives the machine");
  const double most_dollars = row.billed(row.cost_high, quote);
  if (job.budget_dollars && !row.priced_part && most_dollars > job.budget_dollars)
    warnings.push_back(
        fmt::format("the budget may stop the job early: it could cost {}", format_dollars(most_dollars)));
  if (market::days_since(quote.date) > market::kMostFreshDays)
    warnings.push_back(fmt::format(
        "the price is {} days old, and the cloud bills today's; `trainfare prices update` gets that",
        market::days_since(quote.date)));
  if (row.device_count > 1 && !row.device.starts_with("tpu") && own_subcommand(job.command).empty())
    warnings.push_back(fmt::format(
        "the row's time holds only if the command uses all {} GPUs, as under torchrun", row.device_count));
  if (!row.changes.empty()) {
    warnings.push_back(
        fmt::format("the row's time and memory hold only if the command already has these changes, which "
                    "launch does not make: {}",
                    printable(fmt::to_string(fmt::join(row.changes, " ")))));
  }
  if (row.has(plan::Caveat::more_workers))
    warnings.emplace_back("the row's time holds only with more loader workers than the script had");
  if (row.has(plan::Caveat::not_portable)) warnings.emplace_back("the job must have been ported to a TPU");
  return warnings;
}

// Gathers a task's `file_mounts`, and what the machine needs in order to reach its buckets.
class Mounts {
 public:
  Mounts(SkyTask& task, CloudAccess& access) : task_(&task), access_(&access) {
    add(kRemoteBundle, bundle_folder());
  }

  void add_data(const DataMount& mount) {
    if (mount.is_bucket()) return add_bucket(mount);
    const fs::path source = fs::canonical(mount.source);
    data_sources_.push_back(source);
    if (mount.place.is_absolute()) absolute_places_.push_back(mount.place);
    if (mount.place == ("~/sky_workdir" / fs::path(mount.source) / "").lexically_normal().parent_path())
      sent_apart_.push_back(source);
    if (!fs::is_directory(source)) {
      sent_.push_back(mount.source);
      sent_bytes_ += static_cast<std::int64_t>(fs::file_size(source));
      return add(mount.place, source);
    }
    Upload upload = data_in(source, {cache_folder()});
    sent_.push_back(summary_of(upload, mount.source));
    sent_bytes_ += upload.bytes;
    if (!upload.needs_staging) return add(mount.place, source);
    const fs::path staged = staging_folder() / fmt::format("data-{}", task_->staged.size() + 1);
    task_->staged[staged] = std::move(upload);
    add(mount.place, staged);
  }

  void add_store(const SkyTask::Bucket& bucket, const std::string& machine_cloud) {
    access_->let_skypilot_mount(bucket.cloud);
    yaml_ += fmt::format("  {}:\n    name: {}\n    mode: MOUNT\n", kMountedStore, bucket.name);
    // Unless told where, SkyPilot makes it beside the machine.
    if (bucket.cloud != machine_cloud)
      yaml_ += fmt::format("    store: {}\n", bucket.cloud == "aws"   ? "s3"
                                              : bucket.cloud == "gcp" ? "gcs"
                                                                      : "azure");
  }

  // After all the data. Returns the task's `workdir`.
  fs::path add_working_folder(const std::optional<fs::path>& needed_file) {
    const fs::path staged = staging_folder() / "workdir";
    Upload& code = task_->staged[staged] = code_in(fs::current_path(), sent_apart_);
    // Lock files are often ignored.
    if (needed_file && std::ranges::count(code.files, *needed_file, &Upload::File::place) == 0)
      code.files.emplace_back(*needed_file, fs::canonical(*needed_file));
    sent_bytes_ += code.bytes;
    sent_.insert(sent_.begin(), summary_of(code, "this folder"));
    task_->disclosures.push_back(
        fmt::format("Files sent: {}; trainfare and rclone.", fmt::join(sent_, "; ")));
    return staged;
  }

  [[nodiscard]] std::int64_t sent_bytes() const { return sent_bytes_; }
  [[nodiscard]] const std::vector<fs::path>& absolute_places() const { return absolute_places_; }
  [[nodiscard]] int bucket_count() const { return bucket_count_; }
  [[nodiscard]] const std::vector<fs::path>& data_sources() const { return data_sources_; }
  [[nodiscard]] const std::string& yaml() const { return yaml_; }
  [[nodiscard]] const std::string& copy_commands() const { return copy_commands_; }

 private:
  void add(const fs::path& place, const std::string& source) {
    yaml_ += fmt::format("  {}: {}\n", scalar(place.string()), scalar(source));
  }

  // rclone needs one key, where SkyPilot would need all of that cloud's credentials.
  void add_bucket(const DataMount& mount) {
    ++bucket_count_;
    if (!access_->is_own(mount.source)) {
      const std::optional<std::string> lack = access_->send_key_for(mount.source);
      if (!lack) {
        copy_commands_ += rclone_copy_of(mount);
        return;
      }
      // Google's public buckets need no key, but Amazon's do.
      if (mount.source.starts_with("s3://"))
        task_->obstacle = fmt::format("the machine could not read {}: {}", mount.source, *lack);
    }
    access_->let_skypilot_copy(mount.source);
    add(mount.place, mount.source);
  }

  SkyTask* task_;
  CloudAccess* access_;
  std::string yaml_;
  std::string copy_commands_;
  std::vector<std::string> sent_;
  std::vector<fs::path> sent_apart_{cache_folder()};
  std::vector<fs::path> data_sources_;
  std::vector<fs::path> absolute_places_;
  std::int64_t sent_bytes_ = 0;
  int bucket_count_ = 0;
};

// The user's store, or else a bucket that the machine mounts, or else one that rclone reaches. Returns
// whether the machine's own identity opens it.
bool arrange_store(SkyJob& job, SkyTask& task, CloudAccess& access, Mounts& mounts) {
  const std::string cloud = job.row.provider.value_or("");
  if (!job.store) {
    SkyTask::Bucket& bucket = task.bucket.emplace(bucket_for(
        job, task.name, access.can_mount_a_store() ? access.storage_cloud() : service_for_a_bucket()));
    if (access.can_mount_a_store() && !bucket.is_made_here()) {
      mounts.add_store(bucket, cloud);
      return false;
    }
    if (bucket.cloud == "azure")
      throw BadInput("this job's earlier bucket is on Azure, which {} cannot reach; give --store", cloud);
    job.store = (bucket.is_googles() ? "gs://" : "s3://") + bucket.name;
  }
  if (access.is_own(*job.store)) return true;
  if (const auto lack = access.send_key_for(*job.store)) {
    task.obstacle = task.bucket ? fmt::format(
                                      "a job on {} needs a bucket for its checkpoints, on any S3 service or "
                                      "as --store gs://, but {}",
                                      cloud, *lack)
                                : fmt::format("the machine could not reach {}: {}", *job.store, *lack);
  }
  return false;
}

// A machine that is never preempted and can remove itself needs none.
void arrange_controller(const SkyJob& job, SkyTask& task, CloudAccess& access) {
  if (access.has_place_for_controller()) return;
  if (job.row.provider == "runpod" || (job.row.provider == "lambda" && job.store)) {
    access.do_without_controller();
    task.quote.has_controller = false;
    task.cluster =
        fmt::format("{}-{}", task.name, checksum(bytes_of(host_name() + record::time_now())).substr(0, 6));
  } else if (job.row.provider == "verda") {
    task.obstacle =
        "SkyPilot's controller cannot run on verda; set up aws, gcp, azure or nebius too, or set "
        "jobs.controller in ~/.sky/config.yaml";
  }
}

void check_inputs(const SkyJob& job, const Upload& code, const Mounts& mounts, SkyTask& task) {
  std::vector<fs::path> apart = mounts.data_sources();
  apart.push_back(fs::weakly_canonical(fs::absolute(job.checkpoints.value_or("checkpoints"))));
  for (const std::string& input : inputs_left_behind(job.command, code, apart)) {
    std::string text =
        fmt::format("the command names {0}, which would not be sent; --data {0} sends it", input);
    if (input.ends_with(".py") || input.ends_with(".sh")) {
      task.obstacle = std::move(text);
    } else {
      task.warnings.push_back(std::move(text));
    }
  }
  const double needed_gb = job.row.needs.least.disk_gb + (1e-9 * static_cast<double>(mounts.sent_bytes()));
  const double disk_gb = task.quote.fixed_disk_gb.value_or(needed_gb);
  if (disk_gb >= needed_gb) return;
  const std::string lack = fmt::format("the job and its data need {:.0f} GB, and row {} has a disk of {:.0f}",
                                       needed_gb, job.row.row, disk_gb);
  if (job.row.device.starts_with("tpu") && needed_gb - (2 * job.row.needs.checkpoint_gb) <= disk_gb) {
    task.warnings.push_back(lack + ", so the script must save its checkpoints straight to a bucket");
  } else {
    task.obstacle = lack;
  }
}

// The task's `setup`. `start` goes before any use of trainfare or rclone.
std::string setup_of(const SkyJob& job, const RemotePython& python, const Mounts& mounts,
                     const std::string& start) {
  std::string text = mounts.copy_commands().empty() ? "" : start + mounts.copy_commands();
  if (!python.arguments.empty())
    text += fmt::format("bash {}/{} {} || exit 1\n", kRemoteBundle, kInstallScriptName,
                        shell_line(python.arguments));
  return job.setup ? text + python.activation() + *job.setup : text;
}

void hand_over(const SkyTask& task) {
  if (task.bucket) make_folder(bucket_note(task.bucket->name).parent_path());
  if (task.bucket && task.bucket->is_made_here() && !fs::exists(bucket_note(task.bucket->name))) {
    (task.bucket->is_googles() ? make_google_bucket : make_s3_bucket)(task.bucket->name);
    write_file_atomically(bucket_note(task.bucket->name), bytes_of(task.bucket->cloud));
  }
  const TemporaryFolder folder;
  const fs::path file = folder.path() / "task.yaml";
  write_file_atomically(file, bytes_of(task.yaml), 0600);
  std::vector<std::string> command{"sky", "jobs", "launch", "--yes", "--detach-run", file.string()};
  if (task.cluster)
    command = {"sky", "launch", "--yes", "--detach-run", file.string(), "--down", "--cluster", *task.cluster};
  command.insert(command.end(), task.sky_options.begin(), task.sky_options.end());
  std::vector<std::string> secrets;
  secrets.reserve(task.secrets.size());
  for (const auto& [name, value] : task.secrets) secrets.push_back(fmt::format("{}={}", name, value));
  if (run_in_view(command, secrets) != 0) {
    // SkyPilot leaves a machine running if sending it the files failed.
    if (task.cluster) {
      run_in_view({"sky", "down", "--yes", *task.cluster});
      throw Error(
          "SkyPilot did not start the job, for the reason above. `sky status` shows whether anything runs. "
          "`trainfare plan --only CLOUD` keeps to a cloud that you have");
    }
    throw Error(
        "SkyPilot did not start the job, for the reason above. `sky check` tests your credentials, and "
        "`sky jobs queue` shows whether anything runs. `trainfare plan --only CLOUD` keeps to a cloud that "
        "you have");
  }
  if (task.bucket) write_file_atomically(bucket_note(task.bucket->name), bytes_of(task.bucket->cloud));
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
  check_launchable(job.row);
  SkyTask task{.name = job_name(job.name.value_or(""), job.command), .quote = newest_quote(job.row)};
  const std::optional<std::string> difference = difference_from_measured(job.command, job.row.needs);
  const RemotePython python =
      (subcommand.empty() ? python_for_script : python_for_engine)(job.row, job.packages, job.setup);
  task.obstacle = python.obstacle;
  task.planned = expectations_of(job, task.quote, !difference);
  if (!subcommand.empty()) adopt_own_run(job, task.name);

  CloudAccess access(job.row.provider.value_or(""));
  Mounts mounts(task, access);
  for (const std::string& data : job.data) mounts.add_data(mount_of(data));
  // The bucket is named after the command as it was given, so that the job resumes on any row.
  const bool owns_store = arrange_store(job, task, access, mounts);
  arrange_controller(job, task, access);
  if (!subcommand.empty()) use_rented_devices(job.command, job.row);
  job.command = portable_command(std::move(job.command), mounts.absolute_places());
  if (job.checkpoints) job.checkpoints = portable_path(*job.checkpoints);
  const fs::path workdir = mounts.add_working_folder(python.file);
  task.disclosures.push_back(fmt::format("Packages installed there: {}.", python.summary));
  task.disclosures.push_back(access.summary());
  task.sky_options = access.sky_options();
  task.secrets = access.secrets();
  task.warnings = warnings_about(job, task.quote);
  if (difference) task.warnings.push_back(*difference);
  check_inputs(job, task.staged.at(workdir), mounts, task);

  std::string settings;
  for (const auto& [name, value] : access.settings())
    settings += fmt::format("  {}: {}\n", name, scalar(value));
  // Files reach a managed job by way of a bucket, which forgets that they are programs.
  std::string start =
      fmt::format("chmod +x {0}/bin/*\nexport PATH={0}/bin:$PATH\n", kRemoteBundle) + access.preamble();
  std::string setup = setup_of(job, python, mounts, start);
  // Without a controller, a machine whose `setup` fails would stay.
  if (task.cluster && !setup.empty())
    start = fmt::format("bash -c {} || exit 1\n{}", shell_word(std::exchange(setup, "")), start);
  start += python.activation();
  if (job.command[0].starts_with("./")) start += fmt::format("chmod +x {}\n", shell_word(job.command[0]));
  const std::string resources =
      resources_of(job.row, task.quote,
                   job.disk_gb.value_or(disk_gb_for(job.row, mounts.sent_bytes(), mounts.bucket_count()))) +
      (task.cluster ? "" : "  job_recovery:\n    recover_on_exit_codes: [75]\n");
  const SkyJob one = job.row.trials ? one_trial_of(job, task.name, job.store.value_or(kMountedStore)) : job;
  std::string run = run_line(one, task, !subcommand.empty(), owns_store);
  if (job.row.trials) run = sweep_script(job, run, task);
  task.yaml = fmt::format(
      "# A task cannot hold back other clouds' credentials, so launch it only with these options:\n# {}\n"
      "name: {}\nresources:\n{}{}api_server_access: false\n{}workdir: {}\nfile_mounts:\n{}{}run: {}",
      shell_line(task.sky_options), scalar(task.name), resources, access.task_config(),
      settings.empty() ? "" : "envs:\n" + settings, scalar(workdir.string()), mounts.yaml(),
      setup.empty() ? "" : "setup: " + scalar(setup) + "\n", block(start + run));
  return task;
}

void check_ready(const SkyJob& job, const SkyTask& task) {
  if (!find_on_path("sky")) {
    throw BadInput("there is no sky here. Install it with: pip install 'skypilot[{}]' && sky check",
                   job.row.provider.value_or(""));
  }
  if (task.obstacle) throw BadInput("{}", *task.obstacle);
}

void fields(const SkyTask& task, auto field) {
  field("name", task.name);
  field("bucket", task.bucket ? std::optional(task.bucket->name) : std::nullopt);
  field("cluster", task.cluster);
  field("task", task.yaml);
  field("sky_options", task.sky_options);
  if (!task.jobs.empty()) field("jobs", task.jobs);
}

std::string to_json(const SkyTask& task) { return json::to_text(task) + "\n"; }

void prepare(const SkyTask& task, bool launches) {
  const FolderLock lock(bundle_folder(), FolderLock::IfTaken::wait);
  make_bundle(bundle_folder());
  fs::remove_all(staging_folder());
  make_folder(staging_folder());
  fs::permissions(staging_folder(), fs::perms::owner_all);  // The user's own folder may be private.
  for (const auto& [folder, upload] : task.staged) stage(upload, folder);
  if (launches) for_each_managed_job(task, hand_over);
}

}  // namespace trainfare::launch
