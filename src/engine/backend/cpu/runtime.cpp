#include "engine/backend/cpu/runtime.h"

#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl_threadpool.hpp>

#include <array>

#include "engine/backend/cpu/kernels/gemm.h"

namespace trainfare::backend::cpu {
namespace {

class PoolAdapter final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit PoolAdapter(ThreadPool* pool) : pool_(pool) {}

  [[nodiscard]] int get_num_threads() const override { return pool_->threads(); }
  [[nodiscard]] bool get_in_parallel() const override { return ThreadPool::is_inside_task(); }
  [[nodiscard]] std::uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int tasks, const std::function<void(int, int)>& work) override {
    if (ThreadPool::is_inside_task()) {
      for (int task = 0; task < tasks; ++task) work(task, tasks);
    } else {
      pool_->for_each(tasks, [&](std::int64_t task, int /*thread*/) { work(static_cast<int>(task), tasks); });
    }
  }

 private:
  ThreadPool* pool_;
};

// oneDNN's instruction sets are bit masks, each including those that it builds on.
bool has(dnnl::cpu_isa wanted) {
  const auto mask = static_cast<unsigned>(wanted);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & mask) == mask;
}

struct InstructionSet {
  dnnl::cpu_isa isa;
  const char* name;
  std::int64_t highway_targets_beyond;
};

InstructionSet best_instruction_set() {
  constexpr std::array<InstructionSet, 4> kBestFirst{{
      {dnnl::cpu_isa::avx512_core_amx, "amx", 0},
      {dnnl::cpu_isa::avx512_core_bf16, "avx512-bf16", 0},
      {dnnl::cpu_isa::avx512_core, "avx512", HWY_AVX3_ZEN4},
      {dnnl::cpu_isa::avx2, "avx2", HWY_AVX3_ZEN4 | HWY_AVX3},
  }};
  for (const InstructionSet& set : kBestFirst) {
    if (has(set.isa)) return set;
  }
  return {dnnl::cpu_isa::isa_default, "baseline", HWY_AVX3_ZEN4 | HWY_AVX3 | HWY_AVX2};
}

}  // namespace

Runtime::Runtime(int threads)
    : pool_(threads), pool_adapter_(std::make_unique<PoolAdapter>(&pool_)), stream_(new_stream()) {
  hwy::DisableTargets(best_instruction_set().highway_targets_beyond);
}

Description Runtime::describe() const {
  return {.device = "cpu",
          .instruction_set = best_instruction_set().name,
          .threads = pool_.threads(),
          .has_native_bf16 = has(dnnl::cpu_isa::avx512_core_bf16)};
}

bool Runtime::multiplies_best(graph::DType dtype) {
  // Training never uses bf16 on a processor without it, but tests do.
  if (dtype == graph::DType::f32 || !has(dnnl::cpu_isa::avx512_core_bf16)) return true;
  return kernels::multiplies_pairs() && !has(dnnl::cpu_isa::avx512_core_amx);
}

dnnl::stream Runtime::new_stream() const {
  return dnnl::threadpool_interop::make_stream(engine_, pool_adapter_.get());
}

void Runtime::describe_for_pool() const { dnnl_threadpool_interop_set_max_concurrency(pool_.threads()); }

void Runtime::describe_for_one_task() { dnnl_threadpool_interop_set_max_concurrency(1); }

Primitive::Primitive(const dnnl::primitive_desc_base& description)
    : description_(description), primitive_(description.get()) {}

std::int64_t Primitive::scratch_bytes() const {
  return static_cast<std::int64_t>(description_.scratchpad_desc().get_size());
}

void Primitive::run(const dnnl::stream& stream, std::initializer_list<std::pair<int, void*>> arguments) {
  for (const auto& [index, address] : arguments) {
    if (address == nullptr) continue;
    dnnl::memory& memory = arguments_[index];
    if (!memory) {
      memory =
          dnnl::memory(description_.query_md(dnnl::query::exec_arg_md, index), stream.get_engine(), address);
    }
    memory.set_data_handle(address);
  }
  primitive_.execute(stream, arguments_);
}

dnnl::memory::data_type onednn_type(graph::DType dtype) {
  return dtype == graph::DType::bf16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

dnnl::primitive_attr onednn_attributes(bool with_relu) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  attributes.set_deterministic(true);
  if (with_relu) {
    dnnl::post_ops epilogue;
    epilogue.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
    attributes.set_post_ops(epilogue);
  }
  return attributes;
}

Primitive make_reorder(const Runtime& runtime, const dnnl::memory::desc& from, const dnnl::memory::desc& to) {
  return Primitive(dnnl::reorder::primitive_desc(runtime.engine(), from, runtime.engine(), to));
}

}  // namespace trainfare::backend::cpu
