#include "plan/roofline.h"

#include <algorithm>

namespace trainfare::plan {
namespace {

// Assumed, not fitted. docs/prediction.md sets them against published runs.
struct Software {
  double share_of_peak_arithmetic;
  double share_of_peak_bandwidth;
  double launch_seconds;
};
constexpr Software kBest{0.7, 0.9, 1.5e-6};
constexpr Software kUsual{0.35, 0.6, 6e-6};
constexpr Software kWorst{0.12, 0.35, 30e-6};

// A TPU pads small channels and batches to its 128-wide matrix unit, which a count of FLOPs does not show.
constexpr double kTpuDoubt = 2;

// Frameworks run fp32 convolutions in TF32 where they can, and a TPU multiplies in bf16 whatever it is given.
double peak_flops(const devices::Device& device, std::string_view precision) {
  const double single = device.tf32_tflops.value_or(device.fp32_tflops.value_or(0));
  const bool uses_half = device.is_tpu() || precision == "bf16" || precision == "fp16";
  return 1e12 * (uses_half ? std::max(single, device.half_tflops.value_or(0)) : single);
}

}  // namespace

Range predict_step(const std::vector<record::Operation>& operations, std::string_view precision,
                   const devices::Device& device) {
  const auto seconds_with = [&](const Software& software) {
    const double flops_per_second = peak_flops(device, precision) * software.share_of_peak_arithmetic;
    const double bytes_per_second = device.bandwidth_gb_per_second * 1e9 * software.share_of_peak_bandwidth;
    double seconds = 0;
    for (const record::Operation& operation : operations) {
      seconds += software.launch_seconds + std::max(static_cast<double>(operation.flops) / flops_per_second,
                                                    static_cast<double>(operation.bytes) / bytes_per_second);
    }
    return seconds;
  };
  return {seconds_with(kUsual), seconds_with(kBest),
          seconds_with(kWorst) * (device.is_tpu() ? kTpuDoubt : 1)};
}

}  // namespace trainfare::plan
