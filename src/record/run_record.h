#pragma once

// What is known of one training run. docs/formats.md describes each field.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace trainfare::record {

inline constexpr int kFormat = 1;
inline constexpr std::string_view kFileName = "run.json";

namespace status {
inline constexpr std::string_view kRunning = "running";
inline constexpr std::string_view kInterrupted = "interrupted";
inline constexpr std::string_view kFailed = "failed";
inline constexpr std::string_view kFinished = "finished";
}  // namespace status

// What makes two stretches of training the same job.
struct Job {
  std::string workload;
  std::string data;  // As it was asked for. Only the checksum counts.
  std::string data_checksum;
  std::int64_t seed = 0;
  std::int64_t batch = 0;
  std::optional<double> learning_rate;  // If it was overridden. It may change between stretches.

  // How `other` differs, as "seed 0, not 1"; empty for the same job.
  [[nodiscard]] std::string difference_from(const Job& other) const;
};

struct Machine {
  std::string cpu;
  std::string instruction_set;
  std::int64_t threads = 0;
  std::int64_t memory_bytes = 0;
};

struct CurvePoint {
  std::int64_t step = 0;
  double seconds = 0;  // Since the run began, start-up and pauses included.
  std::optional<double> loss;
  std::optional<double> test_loss;
  std::optional<double> accuracy;
};

struct Operation {
  std::string layer;
  std::string kind;
  std::int64_t flops = 0;
  std::int64_t bytes = 0;
};

struct RunRecord {
  int format = 0;
  std::string name;
  std::string command;  // That made the record: "train" or "bench".
  std::string engine;   // "trainfare 0.1.0"
  std::string status;
  std::string started_at;

  std::string device;
  std::int64_t device_count = 1;
  std::optional<std::string> precision;

  std::string step_unit = "step";
  std::int64_t steps = 0;
  std::optional<std::int64_t> total_steps;
  std::optional<std::int64_t> examples_per_step;
  std::optional<std::int64_t> dataset_size;

  std::optional<double> seconds_per_step;
  std::optional<double> seconds_per_step_low;
  std::optional<double> seconds_per_step_high;
  std::optional<double> input_seconds_per_step;
  std::optional<std::string> bottleneck;
  std::optional<double> pause_seconds_per_step;
  std::optional<double> startup_seconds;

  // Totals over all stretches.
  std::int64_t stretches = 0;
  double seconds = 0;
  double evaluation_seconds = 0;
  double checkpoint_seconds = 0;

  std::optional<double> first_loss;
  std::optional<double> loss;
  std::optional<double> accuracy;
  std::optional<std::int64_t> test_examples;

  std::optional<std::int64_t> parameters;
  std::optional<std::int64_t> flops_per_step;
  std::optional<std::int64_t> peak_memory_bytes;

  std::optional<double> price_per_hour;
  std::optional<double> cost;
  std::optional<double> target_accuracy;
  std::optional<std::int64_t> steps_to_target;
  std::optional<double> seconds_to_target;
  std::optional<double> cost_to_target;

  std::vector<std::string> warnings;
  std::optional<Job> job;
  std::optional<Machine> machine;
  std::vector<CurvePoint> curve;
  std::vector<Operation> operations;

  // Counts a step. `loss` follows roughly the last 20, since one batch's loss is mostly noise.
  void note_step(double step_loss);
  // Works out cost and time to target from the totals, the curve and the price. As in DAWNBench, the target
  // is met at the first evaluation that reaches it, without interpolating.
  void derive_costs();
};

std::string to_json(const RunRecord& record);
// {"runs": [...]}
std::string to_json(const std::vector<RunRecord>& records);
// Throws BadInput, naming `origin`, unless the text is a plausible record of a known format.
RunRecord from_json(std::string_view text, const std::string& origin);

// `run` is a run's folder or its run.json.
RunRecord load(const std::filesystem::path& run);
void save(const RunRecord& record, const std::filesystem::path& folder);

}  // namespace trainfare::record
