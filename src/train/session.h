#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "backend/backend.h"
#include "record/run_record.h"
#include "record/step_times.h"
#include "workloads/workload.h"

namespace trainfare::train {

// What to run and where. Absent values are the workload's or the machine's own.
struct Setup {
  std::string workload;
  std::string data;
  std::optional<std::int64_t> batch;
  std::uint32_t seed = 0;
  graph::DType precision = graph::DType::f32;
  std::optional<double> learning_rate;
  std::string device = "cpu";
  std::optional<std::int64_t> threads;
  std::optional<double> price_per_hour;
  data::FetchProgress fetch_progress;
};

// A workload compiled for a device, and the timing of its steps: what training and benchmarking share.
class Session {
 public:
  // Loads the data and compiles. The variables are left for the caller to initialise or restore.
  explicit Session(Setup setup);

  [[nodiscard]] const workloads::Definition& definition() const { return *definition_; }
  [[nodiscard]] const workloads::Workload& workload() const { return *workload_; }
  [[nodiscard]] const graph::Variables& variables() const { return workload_->program().variables; }
  [[nodiscard]] backend::Executable& executable() const { return *executable_; }
  // About the set-up.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

  void initialize() { backend::initialize(*executable_, variables(), setup_.seed); }
  // Takes as many steps as the device likes in one call, and at most `most_steps`. Returns their losses.
  std::span<const float> advance(std::int64_t first_step, std::int64_t most_steps);
  workloads::Evaluation evaluate() { return workload_->evaluate(*executable_); }

  // Writes what is known before any step: the job, the machine and the operations.
  void describe(record::RunRecord& run) const;
  // Writes the steady rate and what limits it. A rate already there stays until this one has settled.
  void report_timing(record::RunRecord& run) const;

 private:
  Setup setup_;
  const workloads::Definition* definition_;
  record::Machine machine_;
  std::vector<std::string> warnings_;
  std::unique_ptr<backend::Backend> backend_;
  std::unique_ptr<workloads::Workload> workload_;
  std::unique_ptr<backend::Executable> executable_;

  std::vector<float> losses_;
  record::StepTimes step_times_;
  double total_step_seconds_ = 0;
  double host_input_seconds_ = 0;
};

}  // namespace trainfare::train
