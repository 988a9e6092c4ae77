#include "record/step_times.h"

#include "base/statistics.h"

namespace trainfare::record {
namespace {

constexpr std::size_t kMostBlocks = 64;
constexpr std::size_t kSettledCalls = 10;

}  // namespace

void StepTimes::add(std::int64_t steps, double seconds) {
  latest_ = {steps, seconds};
  if (++calls_ <= kWarmUpCalls) return;
  const std::size_t earlier_calls = calls_ - kWarmUpCalls - 1;
  if (earlier_calls == kMostBlocks * calls_per_block_) {
    for (std::size_t i = 0; i < kMostBlocks / 2; ++i) {
      const Block first = blocks_[2 * i];
      const Block second = blocks_[(2 * i) + 1];
      blocks_[i] = {first.steps + second.steps, first.seconds + second.seconds};
    }
    blocks_.resize(kMostBlocks / 2);
    calls_per_block_ *= 2;
  }
  if (earlier_calls % calls_per_block_ == 0) blocks_.emplace_back();
  blocks_.back().steps += steps;
  blocks_.back().seconds += seconds;
}

bool StepTimes::is_settled() const { return calls_ >= kSettledCalls; }

std::optional<SteadyRate> StepTimes::steady() const {
  if (calls_ == 0) return std::nullopt;
  std::vector<double> means;
  for (const Block& block : blocks_.empty() ? std::vector{latest_} : blocks_) {
    means.push_back(block.seconds / static_cast<double>(block.steps));
  }
  return SteadyRate{percentile(means, 0.5), percentile(means, 0.1), percentile(means, 0.9)};
}

}  // namespace trainfare::record
