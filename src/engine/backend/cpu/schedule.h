#pragma once

// What an entry point is compiled to: kernels in order, and the memory that they use.

#include <deque>
#include <functional>
#include <vector>

#include "engine/backend/backend.h"
#include "engine/backend/cpu/kernels/reals.h"
#include "engine/backend/cpu/memory.h"

namespace trainfare::backend::cpu {

// What varies from one run of the kernels to the next.
struct Step {
  const graph::Call* call = nullptr;
  std::int64_t index_in_call = 0;
  bool is_finished = false;  // Set by a kernel to skip the rest.

  [[nodiscard]] std::int64_t number() const { return call->first_step + index_in_call; }
};

using Run = std::function<void(Step&)>;

struct Example {
  const Step* step = nullptr;
  std::int64_t index = 0;
  std::int64_t place_in_chunk = 0;
  std::int64_t task = 0;
  int thread = 0;
};

// A kernel that can be part of a pipeline. It has either `each_example` or `each_chunk`.
struct Stage {
  std::int64_t batch = 0;
  Run before;  // The whole pipeline, so it must not read what other stages write.
  std::function<void(const Example&)> each_example;
  std::function<void(kernels::Range examples)> each_chunk;  // Spreads itself over the pool.
  Run after;
};

struct Kernel {
  Run run;  // Or else a stage.
  Stage stage;
  KernelTime time;
  std::int64_t flops = 0;  // Of one run.
  double sampled_seconds = 0;
};

struct Schedule {
  std::vector<Kernel> kernels;
  std::deque<Buffer> temporaries;
  std::deque<Buffer> inputs;  // They point into the caller's memory.
  std::vector<std::int64_t> output_bytes;
};

// A kernel's handle on a buffer. An empty one stands for an absent operand and yields null.
struct Tensor {
  Buffer* buffer = nullptr;
  graph::DType dtype = graph::DType::f32;

  template <class T = std::byte>
  [[nodiscard]] T* data() const {
    return buffer != nullptr ? reinterpret_cast<T*>(buffer->data) : nullptr;
  }
  [[nodiscard]] kernels::Reals reals(std::int64_t offset = 0) const {
    return kernels::Reals{dtype, data()} + offset;
  }
};

// A stage's handle on a tensor that has a part for each example.
struct ByExample {
  Tensor whole;
  std::int64_t bytes_each = 0;

  [[nodiscard]] kernels::Reals of(const Example& example) const {
    if (whole.buffer == nullptr) return {};
    const Buffer::Holds holds = whole.buffer->holds;
    const std::int64_t place = holds == Buffer::Holds::batch   ? example.index
                               : holds == Buffer::Holds::chunk ? example.place_in_chunk
                                                               : example.thread;
    return {whole.dtype, whole.data() + (place * bytes_each)};
  }
  [[nodiscard]] std::uint8_t* bytes_of(const Example& example) const {
    return reinterpret_cast<std::uint8_t*>(of(example).data);
  }
};

// Scratch memory with one equal part for each thread or task.
struct Parts {
  Tensor whole;
  std::int64_t bytes_each = 0;

  template <class T = std::byte>
  [[nodiscard]] T* of(std::int64_t part) const {
    return reinterpret_cast<T*>(whole.data() + (part * bytes_each));
  }
  void clear() const { std::fill_n(whole.data(), whole.buffer->bytes, std::byte{0}); }
  // Of parts that are floats. They are added in order, into the first.
  [[nodiscard]] float* add_up(kernels::Range floats) const;
  [[nodiscard]] float* add_up() const { return add_up({0, bytes_each / 4}); }
};

}  // namespace trainfare::backend::cpu
