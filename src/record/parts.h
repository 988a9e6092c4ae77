#pragma once

// The parts of a run record. docs/reference/formats.md describes each field.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "record/laps.h"
#include "record/software.h"
#include "trace/trace.h"

namespace trainfare::record {

using trace::Precision;

enum class Status : std::uint8_t {
  running,  // Or killed.
  interrupted,
  failed,
  finished,
  stopped,  // By `measure`, which had seen enough.
};
constexpr auto names_of(Status /*unused*/) {
  return std::array{"running", "interrupted", "failed", "finished", "stopped"};
}

enum class Command : std::uint8_t { measure, run, train, bench };
constexpr auto names_of(Command /*unused*/) { return std::array{"measure", "run", "train", "bench"}; }

// What gave the step time.
enum class TimedBy : std::uint8_t { stopwatch, probe, timestamps, printed_rates };
constexpr auto names_of(TimedBy /*unused*/) {
  return std::array{"a stopwatch", "the probe", "timestamps", "printed rates"};
}

enum class StepUnit : std::uint8_t { step, batch, iteration, epoch, example, environment_step };
constexpr auto names_of(StepUnit /*unused*/) {
  return std::array{"step", "batch", "iteration", "epoch", "example", "env-step"};
}

enum class Bottleneck : std::uint8_t {
  arithmetic,
  memory,
  launch,
  input,
  environment,
  communication,
  host,
  waiting
};
constexpr auto names_of(Bottleneck /*unused*/) {
  return std::array{"arithmetic",  "memory",        "launch", "input",
                    "environment", "communication", "host",   "waiting"};
}

enum class Metric : std::uint8_t { top1, top5 };
constexpr auto names_of(Metric /*unused*/) { return std::array{"top1", "top5"}; }

// What makes two sessions of training the same job.
struct Job {
  std::string workload;
  std::string data;  // As it was asked for. Only the checksum counts.
  std::string data_checksum;
  std::int64_t seed = 0;
  std::int64_t batch = 0;
  std::map<std::string, double> settings;  // The workload's own, by their flags' names.
  std::optional<double> learning_rate;     // If it was overridden. It may change between sessions.

  // How `other` differs, as "seed 0, not 1"; empty for the same job.
  [[nodiscard]] std::string difference_from(const Job& other) const;
};

// A file that a user's command names, or that its script imports.
struct CodeFile {
  std::string path;
  std::string checksum;
};

// What makes two starts of a user's command the same job. No secret can be worked out from it.
struct Identity {
  // Short checksums of the command, with its possible secrets in it, and with the likely ones too.
  std::string command;
  std::string command_with_keys;
  std::string checkpoints;  // The script's folder; relative if it is within the working folder.
  std::string project;      // A checksum of the working folder's path.
  std::vector<CodeFile> code;
  // The least hashes of the code's lines, to tell how alike two versions are.
  std::vector<std::int64_t> sketch;
};

// The computer that it ran on.
struct Host {
  std::string cpu;
  std::string instruction_set;
  std::int64_t threads = 0;
  std::int64_t memory_bytes = 0;
  std::optional<std::string> gpu;
  std::int64_t nodes = 1;
};

struct CurvePoint {
  std::int64_t step = 0;
  double seconds = 0;  // Since the run began, start-up and pauses included.
  std::optional<double> loss;
  std::optional<double> test_loss;
  std::optional<double> accuracy;
  std::optional<double> top5_accuracy;
  std::optional<double> epoch;
  std::optional<double> reward;
  std::optional<double> score;
};

// The price that held until a session had another.
struct EarlierPrice {
  double until_seconds = 0;
  double price_per_hour = 0;
};

// Where the record came from.
struct Provenance {
  Command command = Command::measure;
  std::string engine;  // "trainfare 0.1.0"
  std::string started_at;
  std::optional<std::string> updated_at;
  std::optional<std::string> source;      // What `measure` read or ran.
  std::optional<std::string> log_format;  // As it is shown.
  std::optional<TimedBy> timed_by;
  std::optional<Job> job;            // Of the engine.
  std::optional<Identity> identity;  // Of `run`.
  std::optional<Software> software;  // Of a command that `measure` ran.
};

struct Hardware {
  std::optional<std::string> device;
  std::optional<std::string> instance;
  std::int64_t device_count = 1;
  std::optional<Host> host;
};

// What a step is, and how many there are.
struct Work {
  std::optional<Precision> precision;
  StepUnit step_unit = StepUnit::step;
  std::int64_t steps = 0;
  std::optional<std::int64_t> total_steps;
  std::optional<std::int64_t> examples_per_step;
  std::optional<std::int64_t> steps_per_epoch;
  std::optional<std::int64_t> dataset_size;
  std::optional<std::int64_t> warmup_steps;  // In which an agent only acts.
  std::optional<std::int64_t> parameters;
  std::optional<std::int64_t> flops_per_step;
  std::optional<std::int64_t> tokens_per_step;  // With padding.
  bool is_language_model = false;               // As far as its log shows.

  // Whether every step so far was warm-up, so that the rate says little of the job's.
  [[nodiscard]] bool is_warming_up() const { return warmup_steps && steps <= *warmup_steps; }
  // Three frameworks' words for one update: step, batch and iteration.
  [[nodiscard]] bool counts_updates() const { return step_unit <= StepUnit::iteration; }
  [[nodiscard]] bool counts_in(StepUnit unit) const {
    return unit == step_unit || (counts_updates() && unit <= StepUnit::iteration);
  }
};

struct Timing {
  std::optional<double> seconds_per_step;
  std::optional<double> seconds_per_step_low;
  std::optional<double> seconds_per_step_high;
  std::optional<double> input_seconds_per_step;
  std::optional<double> environment_seconds_per_step;
  std::optional<double> warmup_seconds_per_step;
  std::optional<double> communication_seconds_per_step;
  std::optional<Bottleneck> bottleneck;
  std::optional<double> pause_seconds_per_step;
  std::optional<double> startup_seconds;
  std::optional<double> compile_seconds;  // Of the latest session's start-up.

  // Totals over all sessions.
  double seconds = 0;
  std::optional<double> evaluation_seconds;
  std::optional<double> checkpoint_seconds;
  std::vector<Lap> laps;

  // What a step spends on its input and its environment, whatever the device.
  [[nodiscard]] double host_seconds_per_step() const {
    return input_seconds_per_step.value_or(0) + environment_seconds_per_step.value_or(0);
  }
};

// A session is the time from one start of a run's process to its end.
struct Sessions {
  std::int64_t count = 0;
  std::int64_t interruptions = 0;
  std::int64_t lost_steps = 0;  // Taken after a checkpoint, and so again after resuming.
  double lost_seconds = 0;
};

struct Quality {
  std::optional<double> first_loss;
  std::optional<double> loss;
  std::optional<double> accuracy;
  std::optional<double> top5_accuracy;
  std::optional<double> reward;
  std::optional<double> score;
  std::optional<std::int64_t> test_examples;
  std::vector<CurvePoint> curve;
};

// An accuracy to reach, and what reaching it took.
struct Target {
  std::optional<double> accuracy;
  std::optional<Metric> metric;
  std::optional<std::int64_t> steps;
  std::optional<double> epochs;
  std::optional<double> seconds;
  std::optional<double> cost;

  [[nodiscard]] std::optional<double> metric_at(const CurvePoint& point) const {
    return metric == Metric::top5 ? point.top5_accuracy : point.accuracy;
  }
};

// How much of the machine it took.
struct Usage {
  std::optional<std::int64_t> peak_memory_bytes;
  std::optional<std::int64_t> peak_device_memory_bytes;  // On each device.
  std::optional<double> busy_cores;
  std::optional<double> device_busy_share;
};

// In dollars.
struct Spending {
  std::optional<double> price_per_hour;
  std::vector<EarlierPrice> earlier_prices;
  std::optional<double> cost;

  // At the latest price.
  [[nodiscard]] std::optional<double> cost_of(double seconds) const {
    return price_per_hour ? std::optional(*price_per_hour * seconds / 3600) : std::nullopt;
  }
  // Of the run's first seconds, at the prices that they had.
  [[nodiscard]] std::optional<double> spent_by(double spent_seconds) const;
};

}  // namespace trainfare::record
