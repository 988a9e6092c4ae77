#include "predict/kernel_model.h"

#include <fmt/format.h>

namespace trainfare::predict {
namespace {

using devices::Device;

// Every prior here is our own assumption, which the fit to published timings then corrects.
struct RoutinePrior {
  double share_of_plain_peak;
  double share_of_tensor_peak;
  double share_of_bandwidth;
  // Off the fast path, with tensor cores. cuDNN then turns images to channels last and back.
  double arithmetic_slowdown;
  double memory_slowdown;
  double latency_microseconds;
  double launch_microseconds;
};
constexpr auto kRoutinePriors = std::to_array<RoutinePrior>({
    {0.85, 0.85, 0.8, 1.8, 1.5, 3, 20},  // gemm
    {0.55, 0.75, 0.75, 1.6, 1, 6, 40},   // attention
    {0.75, 0.75, 0.8, 1.3, 2.2, 6, 45},  // convolution
    {1.0, 0.85, 0.8, 1.3, 2.2, 6, 45},   // convolution_3x3
    {0.8, 0.8, 0.6, 1.3, 2.2, 8, 45},    // grouped
    {0.15, 0.15, 0.4, 1, 1, 6, 35},      // depthwise
    {0.8, 0.8, 1.5, 1, 1, 3, 4},    // recurrent: its weights stay in cache, and cuDNN launches the time steps
    {1, 1, 0.65, 1, 1.3, 6, 40},    // batch_norm
    {1, 1, 0.6, 1, 1, 4, 20},       // layer_norm
    {1, 1, 0.7, 1, 1, 3, 12},       // softmax
    {1, 1, 0.35, 1, 1, 3, 15},      // pooling
    {1, 1, 0.85, 1, 1.4, 1.5, 11},  // elementwise
    {1, 1, 0.65, 1, 1, 4, 14},      // reduction
    {1, 1, 0.4, 1, 1, 6, 25},       // indexing
    {1, 1, 0.8, 1, 1, 4, 30},       // optimizer
    {1, 1, 0.8, 1, 1, 2, 12},       // fused
});
static_assert(kRoutinePriors.size() == kEnumSize<Routine>);

// A card with little power for its peak, such as a T4, cannot hold its clock. Its time is first taken to grow
// as this power of the peak for each watt, from that of an A100.
constexpr double kThrottlingExponent = 0.2;
constexpr double kReferencePlainTflopsPerWatt = 0.05;
constexpr double kReferenceTensorTflopsPerWatt = 0.78;
constexpr double kReferenceGbPerSecond = 1500;
constexpr double kPlainHalfRateDepth = 16;
constexpr double kTensorHalfRateDepth = 64;

// Standard deviations of the corrections before the fit, by how widely each is shared.
constexpr double kWide = 0.15;
constexpr double kOfRoutine = 0.3;
constexpr double kOfArchitecture = 0.12;
constexpr double kOfDevice = 0.06;
constexpr double kOfTrend = 0.1;
constexpr double kOfOverhead = 0.4;
constexpr double kOfVendorsRoutine = 0.5;  // AMD's libraries share no code with NVIDIA's.
constexpr double kOfSourcesLatency = 8;    // Times its deviation. Most tables of kernels include the launch.
constexpr double kOfSourcesAttention = 0.25;  // Each has a kernel of its own.

// cuDNN has no depthwise kernel for fp32 with channels last, and takes each channel as a convolution of its
// own.
constexpr double kSlowdownWithoutDepthwiseKernel = 8;

// XLA drives a TPU's matrix unit in one way for both, so what was fitted to cuDNN does not apply.
KernelClass as_run_on(const Device& device, KernelClass kind) {
  if (device.is_tpu() && (kind.routine == Routine::convolution || kind.routine == Routine::convolution_3x3)) {
    kind.routine = Routine::gemm;
    kind.is_off_fast_path = false;
  }
  return kind;
}

// Each correction is named for the kernels and devices that share it.
class Naming {
 public:
  Naming(const Device& device, const KernelClass& kind, Source source, Corrections& corrections)
      : device_(&device),
        kind_(kind),
        // PyTorch has FlashAttention only from Ampere on, and only in half precision.
        is_off_(kind.is_off_fast_path || (kind.routine == Routine::attention && !device.has_bf16())),
        is_half_(arithmetic_of(kind.precision) >= Arithmetic::half),
        cores_(cores_for(device, kind)),
        prior_(kRoutinePriors.at(static_cast<std::size_t>(kind.routine))),
        routine_(enum_name(kind.routine)),
        source_(std::move(source)),
        corrections_(&corrections) {}

  [[nodiscard]] Factor arithmetic() const {
    const bool is_tensor = cores_.are_tensor_cores;
    const double prior = is_tensor ? (is_off_ ? prior_.arithmetic_slowdown : 1) / prior_.share_of_tensor_peak
                                   : 1 / prior_.share_of_plain_peak;
    // What was fitted to fp32 says nothing of the few units that most GPUs have for fp64.
    if (!multiplies(kind_.routine) || kind_.precision == Precision::fp64) return {prior, *corrections_};
    const double peak = is_tensor ? device_->half_tflops.value_or(0) / kReferenceTensorTflopsPerWatt
                                  : device_->plain_tflops() / kReferencePlainTflopsPerWatt;
    const double log_power =
        device_->is_tpu() ? 0 : std::log(peak / device_->watts.value_or(devices::kUsualWatts));
    const std::string unit = is_tensor ? "tensor" : "plain";
    const std::string own = unit + "/" + routine_;
    Factor factor(prior * std::exp(kThrottlingExponent * std::max(log_power, -0.5)), *corrections_);
    factor.by(unit, kWide).by(unit + "/power", kOfTrend, std::max(log_power, -0.5));
    factor.by(unit + "/" + device_->architecture, kOfArchitecture).by(own, kOfRoutine);
    factor.by(own + "/" + device_->architecture, kOfArchitecture);
    factor.by(fmt::format("{}/{}", own,
                          is_half_ && kind_.precision <= Precision::bf16 ? Precision::fp16 : kind_.precision),
              kWide);
    if (kind_.is_backward && kind_.routine != Routine::gemm) factor.by(own + "/backward", kOfRoutine);
    if (is_off_)
      factor.by(own + "/off", kOfRoutine).by(own + "/off/" + device_->architecture, kOfArchitecture);
    factor.by(device_->id + "/" + unit, kOfDevice).by(device_->id + "/" + own, kOfDevice);
    if (kind_.routine == Routine::depthwise && !is_half_ && !is_off_ && !device_->is_tpu())
      factor.times(kSlowdownWithoutDepthwiseKernel)
          .by(own + "/missing", kOfOverhead)
          .by(own + "/missing/" + device_->architecture, kOfRoutine);
    return of_vendor_and_source(factor);
  }

  [[nodiscard]] Factor memory() const {
    const std::string own = "memory/" + routine_;
    const bool is_slowed =
        is_off_ && (is_half_ || cores_.are_tensor_cores || kind_.routine == Routine::elementwise);
    Factor factor((is_slowed ? prior_.memory_slowdown : 1) / prior_.share_of_bandwidth, *corrections_);
    // The faster the memory, the more kernels are held up by their instructions.
    const double log_bandwidth = std::log(device_->bandwidth_gb_per_second / kReferenceGbPerSecond);
    factor.by("memory", kWide).by("memory/" + device_->architecture, kOfArchitecture).by(own, kOfRoutine);
    factor.by("memory/trend", kOfTrend, log_bandwidth).by(own + "/trend", kOfTrend, log_bandwidth);
    factor.by(own + "/" + device_->architecture, kOfArchitecture);
    if (is_half_) factor.by(own + "/half", kOfRoutine);
    if (kind_.is_backward && kind_.routine != Routine::gemm && kind_.routine != Routine::elementwise)
      factor.by(own + "/backward", kOfRoutine);
    if (is_off_) factor.by(own + "/off", kOfRoutine);
    if (is_off_ && is_half_) factor.by(own + "/off/half", kOfRoutine);
    factor.by(device_->id + "/memory", kOfDevice).by(device_->id + "/" + own, kOfDevice);
    return of_vendor_and_source(factor);
  }

  [[nodiscard]] Factor latency() const {
    Factor factor(1e-6 * prior_.latency_microseconds, *corrections_);
    factor.by("latency", kOfDevice).by("latency/" + routine_, kWide);
    factor.by("latency/" + device_->architecture, kWide).by(device_->id + "/latency", kWide);
    if (source_.name.empty()) return factor;
    const std::string own = "source/" + source_.name + "/latency";
    const double deviation = kOfSourcesLatency * source_.deviation;
    return factor.by(own, deviation).by(own + "/" + routine_, deviation);
  }

  // A TPU runs a step as one compiled program.
  [[nodiscard]] Factor launch() const {
    Factor factor(device_->is_tpu() ? 0 : 1e-6 * prior_.launch_microseconds, *corrections_);
    factor.by("launch", kOfOverhead).by("launch/" + routine_, kOfRoutine);
    if (kind_.is_backward) factor.by("launch/backward", kOfRoutine);
    return source_.name.empty() ? factor : factor.by("source/" + source_.name + "/launch", kOfRoutine);
  }

  [[nodiscard]] Factor depth() const {
    const std::string own = cores_.are_tensor_cores ? "depth/tensor" : "depth/plain";
    Factor factor(cores_.are_tensor_cores ? kTensorHalfRateDepth : kPlainHalfRateDepth, *corrections_);
    return multiplies(kind_.routine) ? factor.by(own, kOfOverhead).by(own + "/" + routine_, kOfOverhead)
                                     : factor;
  }

 private:
  [[nodiscard]] Factor of_vendor_and_source(Factor factor) const {
    if (device_->is_amd())
      factor.by(fmt::format("amd/{}/{}", routine_, is_half_ ? "half" : "single"), kOfVendorsRoutine);
    if (source_.name.empty()) return factor;
    const std::string own = "source/" + source_.name;
    factor.by(own, source_.deviation).by(own + "/" + device_->architecture, source_.deviation / 2);
    return factor.by(own + "/" + routine_,
                     kind_.routine == Routine::attention ? kOfSourcesAttention : source_.deviation);
  }

  const Device* device_;
  KernelClass kind_;
  bool is_off_;
  bool is_half_;
  Cores cores_;
  RoutinePrior prior_;
  std::string routine_;
  Source source_;
  Corrections* corrections_;
};

}  // namespace

KernelModel::KernelModel(FittedTable fitted) : table(std::move(fitted)) {
  for (const auto& [name, value] : table.corrections) corrections[name].value = value;
}

const KernelFactors& KernelModel::factors_of(const Device& device, const KernelClass& kind,
                                             const Source& source) {
  const std::scoped_lock lock(mutex_);
  const auto [place, is_new] = kernels_.try_emplace({&device, kind, source.name});
  if (is_new) {
    const Naming naming(device, as_run_on(device, kind), source, corrections);
    place->second = {naming.arithmetic(), naming.memory(), naming.latency(), naming.launch(), naming.depth()};
  }
  return place->second;
}

const LinkFactors& KernelModel::factors_of(const Device& device, Link link, std::int64_t count) {
  const std::scoped_lock lock(mutex_);
  const auto [place, is_new] = links_.try_emplace({&device, link, count});
  if (is_new) place->second = link_factors(device, link, count, corrections);
  return place->second;
}

KernelModel& built_in_kernel_model() {
  static KernelModel model(built_in_table());
  return model;
}

}  // namespace trainfare::predict
