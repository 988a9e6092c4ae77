// The kernels' values are checked against PyTorch, in tests/engine/test_operations.py.

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <iterator>

#include "engine/backend/backend.h"
#include "engine/backend/cpu/memory.h"
#include "engine/backend/cpu/thread_pool.h"
#include "engine/graph/optimizer.h"
#include "support/no_exchange.h"
#include "support/random_tensors.h"
#include "support/testing.h"

namespace trainfare::backend::cpu {
namespace {

using graph::DType;
using graph::Value;
using graph::VariableId;

TEST(ThreadPool, RunsEveryTaskOnceWhetherWorkersSpinOrSleep) {
  ThreadPool pool(4);
  for (int job = 0; job < 3000; ++job) {
    if (job % 300 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    std::vector<int> visits(job % 67);
    pool.for_ranges(std::ssize(visits), 1 + (job % 5),
                    [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                      for (std::int64_t i = begin; i < end; ++i) ++visits[i];
                    });
    ASSERT_EQ(std::ranges::count(visits, 1), std::ssize(visits));
  }
}

TEST(ThreadPool, DoesEveryPieceOfTheBacklogOnceBesideOtherJobs) {
  ThreadPool pool(4);
  for (int step = 0; step < 500; ++step) {
    if (step % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    std::vector<std::vector<int>> visits(step % 7, std::vector<int>(step % 41));
    for (std::vector<int>& own : visits) {
      pool.backlog().add(std::ssize(own), [&own](std::int64_t piece) { ++own[piece]; });
      pool.for_each(step % 5, [](std::int64_t /*task*/, int /*thread*/) { std::this_thread::yield(); });
    }
    pool.finish_backlog();
    for (const std::vector<int>& own : visits) ASSERT_EQ(std::ranges::count(own, 1), std::ssize(own));
  }
}

RC_GTEST_PROP(Arena, BuffersAliveTogetherNeverOverlap,
              (const std::vector<std::array<std::uint8_t, 3>>& draws)) {
  std::deque<Buffer> buffers;
  for (const auto& [size, first, length] : draws) {
    buffers.push_back(
        {.bytes = 1 + (size * 13), .first_use = first % 20U, .last_use = (first % 20U) + (length % 6U)});
  }
  const std::int64_t arena_bytes = plan_arena(buffers);
  for (const Buffer& a : buffers) {
    RC_ASSERT(a.offset == aligned(a.offset));
    RC_ASSERT(a.offset + a.bytes <= arena_bytes);
    for (const Buffer& b : buffers) {
      const bool alive_together = a.first_use <= b.last_use && b.first_use <= a.last_use;
      const bool overlap = a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
      RC_ASSERT((&a == &b || !alive_together || !overlap));
    }
  }
}

TEST(Arena, AChainNeedsRoomForTwo) {
  std::deque<Buffer> buffers;
  for (std::size_t i = 0; i < 10; ++i) buffers.push_back({.bytes = 640, .first_use = i, .last_use = i + 1});
  EXPECT_EQ(plan_arena(buffers), 1280);
}

constexpr std::int64_t kFeatures = 700;  // Several tiles of the weight gradient, and a part of one.
constexpr std::int64_t kOutputs = 100;

// Dropout and one dense layer with a penalty and averages, and an entry that copies the weights to "target".
struct Model {
  graph::Program program;
  std::int64_t batch;
  VariableId weights = program.variables.add({"w", {kFeatures, kOutputs}, graph::TruncatedNormal{0.1F}});
  VariableId target{};
  std::unique_ptr<Backend> backend = open_backend({.threads = 2});
  std::unique_ptr<Executable> executable;

  explicit Model(std::int64_t examples, GradientExchange* exchange = nullptr) : batch(examples) {
    graph::Graph& train = program.entries["train"];
    const Value x = train.dropout(
        train.scale_pixels(train.input({DType::u8, {batch, kFeatures}}), 0.01F, DType::f32), {0.5F, "drop"});
    const Value w = train.read(program.variables, weights);
    const Value fit = train.cross_entropy(train.dense(x, w), train.input({DType::i32, {batch}}));
    const Value loss = train.add(fit, train.l2_penalty(w, 0.01F));
    train.add_output(loss);
    minimize(train, program.variables, loss, {.rate = {.initial = 0.01}, .average_decay = 0.99});

    target = program.variables.add({"target", {kFeatures, kOutputs}});
    graph::Graph& copy = program.entries["copy"];
    copy.add_assignment(program.variables, {target, copy.read(program.variables, weights)});
    executable = backend->compile(program, {.seed = 1, .exchange = exchange});
    initialize(*executable, program.variables, 1);
  }

  // An example depends on its step and its place in the global batch.
  [[nodiscard]] std::vector<float> train(std::int64_t first_step, std::int64_t steps,
                                         std::int64_t first_example = 0) const {
    std::vector<std::uint8_t> pixels;
    std::vector<std::int32_t> labels;
    for (std::int64_t i = 0; i < steps * batch; ++i) {
      const std::int64_t example = ((first_step + (i / batch)) * 31) + first_example + (i % batch);
      labels.push_back(static_cast<std::int32_t>(example % kOutputs));
      for (std::int64_t j = 0; j < kFeatures; ++j)
        pixels.push_back(static_cast<std::uint8_t>((example + 1) * j));
    }
    std::vector<float> losses(steps);
    executable->run("train",
                    {.first_step = first_step,
                     .steps = steps,
                     .first_example = first_example,
                     .inputs = std::array{std::as_bytes(std::span(pixels)), std::as_bytes(std::span(labels))},
                     .outputs = std::array{std::as_writable_bytes(std::span(losses))}});
    return losses;
  }

  [[nodiscard]] std::vector<float> values(VariableId id) const {
    std::vector<float> copy;
    executable->read(id, [&](std::span<const float> stored) { copy.assign(stored.begin(), stored.end()); });
    return copy;
  }
};

// Averages the gradients of two calls, and updates after the second.
class TwoMicroBatches final : public GradientExchange {
 public:
  void gradient_ready(VariableId /*parameter*/, std::span<float> gradient) override {
    if (first_.empty()) {
      first_.assign(gradient.begin(), gradient.end());
      return;
    }
    for (std::size_t i = 0; i < gradient.size(); ++i) gradient[i] = (gradient[i] + first_[i]) / 2;
    first_.clear();
  }
  bool finish() override { return first_.empty(); }

 private:
  std::vector<float> first_;
};

TEST(CpuBackend, SeveralStepsInOneCallMatchSingleSteps) {
  const Model together(6);
  const Model apart(6);
  const std::vector<float> losses = together.train(0, 3);
  for (std::int64_t step = 0; step < 3; ++step) EXPECT_EQ(apart.train(step, 1)[0], losses[step]);
  EXPECT_EQ(apart.values(apart.weights), together.values(together.weights));
}

TEST(CpuBackend, MicroBatchesMatchTheFusedWhole) {
  TwoMicroBatches exchange;
  const Model in_two(4, &exchange);
  const Model whole(8);
  const std::vector<float> before = whole.values(whole.weights);
  for (std::int64_t step = 0; step < 3; ++step) {
    const float first_loss = in_two.train(step, 1, 0)[0];
    EXPECT_NEAR((first_loss + in_two.train(step, 1, 4)[0]) / 2, whole.train(step, 1)[0], 1e-4);
  }
  for (const VariableId id : {whole.weights, average_of(whole.program.variables, whole.weights)}) {
    EXPECT_NE(whole.values(id), before);
    EXPECT_TRUE(std::ranges::equal(whole.values(id), in_two.values(id),
                                   [](float a, float b) { return std::abs(a - b) < 1e-6; }));
  }
}

// The weights of some convolutions after three steps. One filter is used twice, and another is an output.
std::vector<std::byte> train_convolutions(GradientExchange* exchange) {
  constexpr std::int64_t kChannels = 200;
  graph::Program program;
  graph::Graph& train = program.entries["train"];
  std::vector<Value> filters;
  for (const char* name : {"a", "b", "c", "d"}) {
    filters.push_back(
        train.read(program.variables,
                   program.variables.add({name, {1, 1, kChannels, kChannels}, graph::Uniform{0.1F}})));
  }
  const graph::TensorType images{DType::f32, {4, 8, 8, kChannels}};
  Value x = train.input(images);
  for (const int filter : {0, 1, 2, 1, 3})
    x = train.relu(train.convolution(x, filters[filter], {1, 1}, graph::Padding::same));
  const Value loss =
      train.cross_entropy(train.reshape(x, {4, 64 * kChannels}), train.input({DType::i32, {4}}));
  train.add_output(filters[3]);
  minimize(train, program.variables, loss, {.method = graph::Adam{}, .rate = {.initial = 0.01}});

  const auto backend = open_backend({.threads = 3});
  const auto executable = backend->compile(program, {.exchange = exchange});
  initialize(*executable, program.variables, 1);
  const std::vector<std::byte> pixels = random_tensor(images, -1);
  const std::array labels{1, 20, 300, 4000};
  std::vector<std::byte> result(train.type(filters[3]).bytes());
  for (std::int64_t step = 0; step < 3; ++step) {
    executable->run(
        "train",
        {.first_step = step,
         .inputs = std::array<std::span<const std::byte>, 2>{pixels, std::as_bytes(std::span(labels))},
         .outputs = std::array{std::span(result)}});
  }
  for (const VariableId id : program.variables.parameters()) {
    executable->read(id, [&](std::span<const float> values) {
      std::ranges::copy(std::as_bytes(values), std::back_inserter(result));
    });
  }
  return result;
}

TEST(CpuBackend, UpdatesDuringTheBackwardPassChangeNoBit) {
  NoExchange exchange;
  EXPECT_TRUE(train_convolutions(nullptr) == train_convolutions(&exchange));
}

TEST(CpuBackend, EntryPointsShareState) {
  const Model model(2);
  std::ignore = model.train(0, 1);
  model.executable->run("copy", {});
  EXPECT_EQ(model.values(model.target), model.values(model.weights));
  std::ignore = model.train(1, 1);
  EXPECT_NE(model.values(model.target), model.values(model.weights));
}

TEST(CpuBackend, RefusesCallsThatDoNotFit) {
  const Model model(2);
  EXPECT_TRUE(fails_with("train: the inputs do not match", [&] { model.executable->run("train", {}); }));
  EXPECT_TRUE(fails_with("no entry point named act", [&] { model.executable->run("act", {}); }));
}

}  // namespace
}  // namespace trainfare::backend::cpu
