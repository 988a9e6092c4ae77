#include "train/session.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "devices/host.h"
#include "graph/cost.h"

namespace trainfare::train {

Session::Session(Setup setup)
    : setup_(std::move(setup)), definition_(&workloads::find_definition(setup_.workload)) {
  const devices::Host host = devices::describe_host();
  backend_ = backend::open_backend(setup_.device, static_cast<int>(setup_.threads.value_or(host.cores)));
  const backend::Description device = backend_->describe();
  machine_ = {host.cpu, device.instruction_set, device.threads, host.memory_bytes};
  if (device.threads > host.cores) {
    warnings_.push_back(fmt::format("{} threads on {} usable cores will be slower than --threads {}",
                                    device.threads, host.cores, host.cores));
  }
  if (setup_.precision == graph::DType::bf16 && !device.has_native_bf16) {
    warnings_.emplace_back(
        "this CPU has no native bf16, so the run uses fp32, which is faster than emulating it");
    setup_.precision = graph::DType::f32;
  }

  setup_.batch = setup_.batch.value_or(definition_->batch);
  workload_ = definition_->create({.data = setup_.data,
                                   .batch = *setup_.batch,
                                   .seed = setup_.seed,
                                   .precision = setup_.precision,
                                   .learning_rate = setup_.learning_rate,
                                   .fetch_progress = setup_.fetch_progress});
  executable_ = backend_->compile(workload_->program(), {.seed = setup_.seed});
  const std::int64_t needed_bytes =
      executable_->memory_bytes() + devices::peak_memory_bytes_of_this_process();
  if (host.memory_bytes > 0 && needed_bytes > host.memory_bytes) {
    throw BadInput("a batch of {} needs {} GB of memory, and there are {} GB; use a smaller --batch",
                   format_count(*setup_.batch), format_figure(static_cast<double>(needed_bytes) / 1e9),
                   format_figure(static_cast<double>(host.memory_bytes) / 1e9));
  }
}

std::span<const float> Session::advance(std::int64_t first_step, std::int64_t most_steps) {
  losses_.resize(std::min(most_steps, executable_->steps_per_call()));
  const double start = monotonic_seconds();
  host_input_seconds_ += workload_->train(*executable_, first_step, losses_);
  const double seconds = monotonic_seconds() - start;
  step_times_.add(std::ssize(losses_), seconds);
  total_step_seconds_ += seconds;
  return losses_;
}

void Session::describe(record::RunRecord& run) const {
  const workloads::DataFacts& data = workload_->data_facts();
  const std::int64_t batch = setup_.batch.value_or(0);
  run.format = record::kFormat;
  run.engine = "trainfare " TRAINFARE_VERSION;
  if (run.started_at.empty()) run.started_at = record::time_now();
  run.device = backend_->describe().device;
  run.precision = setup_.precision == graph::DType::bf16 ? "bf16" : "fp32";
  run.examples_per_step = batch;
  run.dataset_size = data.train_examples;
  run.test_examples = data.test_examples;
  run.parameters = variables().parameter_count();
  if (setup_.price_per_hour) run.price_per_hour = setup_.price_per_hour;
  run.job = {definition_->name, data.source, data.checksum, setup_.seed, batch, setup_.learning_rate};
  run.machine = machine_;

  run.operations.clear();
  std::int64_t flops = 0;
  const graph::Graph& step = workload_->program().entries.at(std::string(workloads::kTrainEntry));
  for (const graph::OperationCost& cost : operation_costs(step, variables())) {
    run.operations.push_back({cost.layer, cost.kind, cost.flops, cost.bytes});
    flops += cost.flops;
  }
  run.flops_per_step = flops;
}

void Session::report_timing(record::RunRecord& run) const {
  const auto rate = step_times_.steady();
  if (!rate || (run.seconds_per_step && !step_times_.is_settled())) return;
  run.seconds_per_step = rate->seconds_per_step;
  run.seconds_per_step_low = rate->low;
  run.seconds_per_step_high = rate->high;

  double input_seconds = host_input_seconds_;
  for (const backend::KernelTime& kernel : executable_->kernel_times(workloads::kTrainEntry)) {
    if (kernel.prepares_input) input_seconds += kernel.seconds;
  }
  const double input_share = input_seconds / total_step_seconds_;
  run.input_seconds_per_step = input_share * rate->seconds_per_step;
  run.bottleneck = input_share > 0.5 ? "input" : "arithmetic";
  run.peak_memory_bytes = devices::peak_memory_bytes_of_this_process();
}

}  // namespace trainfare::train
