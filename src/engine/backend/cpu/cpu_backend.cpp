#include "engine/backend/cpu/cpu_backend.h"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

#include "base/error.h"
#include "engine/backend/cpu/lowering.h"
#include "engine/backend/cpu/pipeline.h"
#include "engine/backend/cpu/runtime.h"

namespace trainfare::backend::cpu {
namespace {

void check_buffers(std::string_view entry, const Schedule& schedule, const graph::Call& call) {
  const auto fits = [&](std::size_t size, std::int64_t bytes) {
    return std::cmp_equal(size, bytes * call.steps);
  };
  const bool inputs_fit =
      std::ranges::equal(call.inputs, schedule.inputs,
                         [&](auto given, const Buffer& wanted) { return fits(given.size(), wanted.bytes); });
  const bool outputs_fit =
      std::ranges::equal(call.outputs, schedule.output_bytes,
                         [&](auto given, std::int64_t bytes) { return fits(given.size(), bytes); });
  if (!inputs_fit || !outputs_fit) {
    throw Error("{}: the {} do not match the graph's", entry, inputs_fit ? "outputs" : "inputs");
  }
}

// Lets the address sanitizer see through the arena: only the temporaries alive at this kernel are valid.
void mark_live_temporaries([[maybe_unused]] const Pages& arena, [[maybe_unused]] const Schedule& schedule,
                           [[maybe_unused]] std::size_t kernel) {
#if defined(__SANITIZE_ADDRESS__)
  // Not all at each kernel, since the backlog may be reading those that stay alive.
  if (kernel == 0) ASAN_POISON_MEMORY_REGION(arena.data(), arena.bytes());
  for (const Buffer& buffer : schedule.temporaries) {
    if (buffer.last_use + 1 == kernel) ASAN_POISON_MEMORY_REGION(buffer.data, buffer.bytes);
  }
  for (const Buffer& buffer : schedule.temporaries) {
    if (buffer.first_use <= kernel && kernel <= buffer.last_use)
      ASAN_UNPOISON_MEMORY_REGION(buffer.data, buffer.bytes);
  }
#endif
}

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(const graph::Program& program, const CompileOptions& options, Runtime& runtime)
      : pool_(&runtime.pool()) {
    for (const graph::VariableId id : program.variables.ids()) {
      state_.try_emplace(id, program.variables[id].type().elements());
    }
    // Entry points never run at once, so they share one arena.
    std::int64_t arena_bytes = 0;
    for (const auto& [name, graph] : program.entries) {
      Schedule& schedule = schedules_[name] =
          Lowering(graph, program.variables, options, runtime, state_).finish();
      arena_bytes = std::max(arena_bytes, plan_arena(schedule.temporaries));
    }
    arena_ = std::make_unique<Pages>(arena_bytes);
    for (auto& [name, schedule] : schedules_) {
      for (Buffer& buffer : schedule.temporaries) buffer.data = arena_->data() + buffer.offset;
    }
  }

  void run(std::string_view entry, const graph::Call& call) override {
    const auto found = schedules_.find(entry);
    if (found == schedules_.end()) throw Error("the program has no entry point named {}", entry);
    Schedule& schedule = found->second;
    check_buffers(entry, schedule, call);

    const FlushDenormals flush;
    for (std::int64_t index = 0; index < call.steps; ++index) {
      for (std::size_t i = 0; i < call.inputs.size(); ++i) {
        // Kernels only read inputs, but oneDNN takes every address as writable.
        schedule.inputs[i].data =
            const_cast<std::byte*>(call.inputs[i].data()) + (index * schedule.inputs[i].bytes);
      }
      try {
        run_step(schedule, {.call = &call, .index_in_call = index});
      } catch (...) {
        pool_->backlog().finish();  // It points into memory that may now go.
        throw;
      }
    }
  }

  [[nodiscard]] std::int64_t memory_bytes() const override {
    std::int64_t bytes = arena_->bytes();
    for (const auto& [id, variable] : state_) bytes += variable.memory_bytes();
    return bytes;
  }

  [[nodiscard]] std::int64_t steps_per_call() const override { return 1; }

  [[nodiscard]] std::vector<KernelTime> kernel_times(std::string_view entry) const override {
    std::vector<KernelTime> times;
    for (const Kernel& kernel : schedules_.at(std::string(entry)).kernels) times.push_back(kernel.time);
    return times;
  }

  void read(graph::VariableId id, const std::function<void(std::span<const float>)>& use) const override {
    use(state_.at(id).values());
  }

  void write(graph::VariableId id, const std::function<void(std::span<float>)>& fill) override {
    state_.at(id).mark_changed();
    fill(state_.at(id).values());
  }

 private:
  void run_step(Schedule& schedule, Step step) const {
    for (std::size_t i = 0; i < schedule.kernels.size() && !step.is_finished;) {
      mark_live_temporaries(*arena_, schedule, i);
      const std::span<Kernel> together = kernels_together(schedule.kernels, i);
      run_together(together, *pool_, step);
      i += together.size();
    }
  }

  ThreadPool* pool_;
  State state_;
  std::map<std::string, Schedule, std::less<>> schedules_;
  std::unique_ptr<Pages> arena_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : runtime_(threads) {}

  [[nodiscard]] Description describe() const override { return runtime_.describe(); }

  std::unique_ptr<Executable> compile(const graph::Program& program, const CompileOptions& options) override {
    try {
      return std::make_unique<CpuExecutable>(program, options, runtime_);
    } catch (const dnnl::error& error) {
      throw Error("oneDNN cannot run this model on this processor: {}", error.what());
    }
  }

 private:
  Runtime runtime_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int threads) { return std::make_unique<CpuBackend>(threads); }

}  // namespace trainfare::backend::cpu
