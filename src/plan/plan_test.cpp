#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "plan/planner.h"
#include "support/testing.h"

namespace trainfare::plan {
namespace {

record::RunRecord laptop() {
  return {.name = "laptop",
          .device = "cpu",
          .total_steps = 3600,
          .examples_per_step = 100,
          .dataset_size = 5000,
          .seconds_per_step = 2,
          .price_per_hour = 0.5,
          .operations = {{.flops = 10'000'000'000, .bytes = 1'000'000}}};
}

TEST(Roofline, EachOperationTakesItsSlowerResourcePlusALaunch) {
  const devices::Device device{
      .id = "x", .fp32_tflops = 1, .half_tflops = 10, .bandwidth_gb_per_second = 100};
  const std::vector<record::Operation> operations{{.flops = 350'000'000, .bytes = 600},
                                                  {.bytes = 120'000'000}};
  EXPECT_NEAR(predict_step(operations, "fp32", device).seconds, 1e-3 + 2e-3 + 12e-6, 1e-9);
  EXPECT_NEAR(predict_step(operations, "bf16", device).seconds, 1e-4 + 2e-3 + 12e-6, 1e-9);
}

RC_GTEST_PROP(Roofline, TheRangeHoldsTheEstimateOnEveryDevice,
              (std::uint32_t flops, std::uint32_t bytes, bool is_half)) {
  for (const devices::Device& device : devices::catalog()) {
    const StepTime time = predict_step({{.flops = flops, .bytes = bytes}}, is_half ? "bf16" : "fp32", device);
    RC_ASSERT(0 < time.low);
    RC_ASSERT(time.low < time.seconds);
    RC_ASSERT(time.seconds < time.high);
  }
}

TEST(Planner, SizesAJobInStepsExamplesOrEpochs) {
  const auto seconds_for = [](const JobSize& size) {
    return make_plan({{laptop()}, size}, {}).options[0].total.seconds;
  };
  EXPECT_EQ(seconds_for({}), 7200);
  EXPECT_EQ(seconds_for({.steps = 10}), 20);
  EXPECT_EQ(seconds_for({.examples = 1000}), 20);
  EXPECT_EQ(seconds_for({.epochs = 2}), 200);
  EXPECT_EQ(seconds_for({.epochs = 2, .dataset_size = 500}), 20);
}

TEST(Planner, CountsStartUpAndPauses) {
  record::RunRecord run = laptop();
  run.startup_seconds = 1800;
  run.pause_seconds_per_step = 0.5;
  const Option here = make_plan({{run}}, {}).options[0];
  EXPECT_EQ(here.total.seconds, 3 * 3600);
  EXPECT_EQ(here.cost_of(here.total.seconds), 1.5);
}

TEST(Planner, AMeasuredDeviceIsNeverPredictedAndEqualWorkIsInExamples) {
  record::RunRecord gpu = laptop();
  gpu.device = "t4";
  gpu.examples_per_step = 400;
  const Plan plan = make_plan({{laptop(), gpu}}, {{.provider = "aws", .device = "t4", .price_per_hour = 1}});
  ASSERT_EQ(plan.options.size(), 3);
  EXPECT_TRUE(plan.options[2].is_measured);
  EXPECT_EQ(plan.options[2].total.seconds, 1800);
}

TEST(Planner, InputTimeIsAFloor) {
  record::RunRecord run = laptop();
  run.input_seconds_per_step = 1.5;
  EXPECT_EQ(make_plan({{run}, {}, {"H100"}}, {}).options.at(1).step.low, 1.5);
}

TEST(Planner, RefusesRunsOfDifferentJobs) {
  record::RunRecord other = laptop();
  other.step_unit = "epoch";
  EXPECT_TRUE(fails_with<BadInput>("plan them apart", [&] { make_plan({{laptop(), other}}, {}); }));
}

}  // namespace
}  // namespace trainfare::plan
