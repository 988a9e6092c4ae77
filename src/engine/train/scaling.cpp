#include "engine/train/scaling.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/json.h"
#include "engine/train/all_reduce.h"

namespace trainfare::train {

void fields(const ScalingRow& row, auto field) {
  field("ranks", row.ranks);
  field("source", std::string(row.is_measured ? "measured" : "predicted"));
  field("seconds_per_step", row.seconds_per_step);
  field("seconds_per_step_low", row.seconds_per_step_low);
  field("seconds_per_step_high", row.seconds_per_step_high);
  field("speedup", row.speedup);
  field("efficiency", row.efficiency());
  field("communication_share", row.communication_share);
}

void fields(const Scaling& scaling, auto field) {
  field("workload", scaling.workload);
  field("batch", scaling.batch);
  field("nodes", scaling.nodes);
  field("latency_seconds", scaling.link.latency_seconds);
  field("bytes_per_second", scaling.link.bytes_per_second);
  field("rows", scaling.rows);
}

namespace {

std::filesystem::path folder_for(const BenchOptions& options, int ranks) {
  return options.folder / fmt::format("ranks-{}", ranks);
}

// A shared machine's speed drifts by more than ranks lose to each other. So the counts take turns, and each
// is given by its quickest.
std::map<int, record::RunRecord> time_in_turns(const BenchOptions& options, Observer& observer) {
  constexpr std::int64_t kLeastStepsInATurn = 5;
  const std::int64_t turns = std::clamp<std::int64_t>(options.most_steps / kLeastStepsInATurn, 1, 4);
  const int all = options.setup.world->ranks().size();
  std::map<int, record::RunRecord> quickest;
  for (std::int64_t turn = 0; turn < turns; ++turn) {
    for (int count = 1, last = 0; last < all; last = std::exchange(count, std::min(2 * count, all))) {
      BenchOptions own{options.setup, options.seconds / static_cast<double>(turns),
                       options.most_steps / turns, folder_for(options, count)};
      own.setup.ranks = count;
      const record::RunRecord run = bench(own, observer).run;
      if (turn == 0 || run.timing.seconds_per_step < quickest[count].timing.seconds_per_step)
        quickest[count] = run;
    }
  }
  return quickest;
}

}  // namespace

Scaling measure_scaling(const BenchOptions& options, Observer& observer) {
  World& world = *options.setup.world;
  Scaling scaling{
      .workload = options.setup.workload, .nodes = world.ranks().nodes(), .link = world.measure_link()};
  double gradient_bytes = 0;
  for (const auto& [count, run] : time_in_turns(options, observer)) {
    record::save(run, folder_for(options, count));
    const double seconds = run.timing.seconds_per_step.value_or(0);
    scaling.rows.push_back({count, true, seconds, run.timing.seconds_per_step_low.value_or(0),
                            run.timing.seconds_per_step_high.value_or(0),
                            run.timing.communication_seconds_per_step.value_or(0) / seconds});
    scaling.batch = run.work.examples_per_step.value_or(0);
    gradient_bytes = sizeof(float) * static_cast<double>(run.work.parameters.value_or(0));
  }
  project(scaling, gradient_bytes);
  return scaling;
}

void project(Scaling& scaling, double gradient_bytes) {
  constexpr std::int64_t kMostTimesMeasured = 32;
  // What a rank computes has a fixed part, the update, and a part for each example.
  const auto examples_of = [&](std::int64_t ranks) {
    return std::ceil(static_cast<double>(scaling.batch) / static_cast<double>(ranks));
  };
  const auto computing_of = [](const ScalingRow& row) {
    return row.seconds_per_step * (1 - row.communication_share);
  };
  const ScalingRow one = scaling.rows.front();
  const ScalingRow most = scaling.rows.back();
  const double seconds_per_example =
      std::clamp((computing_of(one) - computing_of(most)) / (examples_of(1) - examples_of(most.ranks)), 0.0,
                 computing_of(most) / examples_of(most.ranks));
  const double messages = 2 + std::min(4.0, gradient_bytes / sizeof(float) / AllReduce::kBucketElements);

  for (auto ranks = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(most.ranks + 1)));
       ranks <= std::min(scaling.batch, kMostTimesMeasured * most.ranks); ranks *= 2) {
    const auto count = static_cast<double>(ranks);
    const double computing =
        computing_of(most) - (seconds_per_example * (examples_of(most.ranks) - examples_of(ranks)));
    const double sending = (messages * 2 * std::log2(count) * scaling.link.latency_seconds) +
                           (2 * (count - 1) / count * gradient_bytes / scaling.link.bytes_per_second);
    // Waiting for the slowest rank does not shrink faster than the work does.
    const double waiting = std::max(sending, computing * most.communication_share);
    // At best the backward pass hides all of the sending. At worst the links are shared, and small batches
    // slow.
    scaling.rows.push_back({ranks, false, computing + waiting, std::max(0.9 * computing, sending),
                            (1.5 * computing) + (3 * waiting), waiting / (computing + waiting)});
  }
  for (ScalingRow& row : scaling.rows) row.speedup = one.seconds_per_step / row.seconds_per_step;
}

std::string to_json(const std::vector<Scaling>& all) {
  return json::to_text(std::map<std::string, std::vector<Scaling>>{{"scaling", all}}) + "\n";
}

}  // namespace trainfare::train
