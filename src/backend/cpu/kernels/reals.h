#pragma once

// Kernels are serial functions on raw memory. They know nothing of graphs or threads.

#include <bit>
#include <cstddef>
#include <cstdint>

#include "graph/tensor.h"

namespace trainfare::backend::cpu::kernels {

// The address of an array of f32 or bf16.
struct Reals {
  graph::DType dtype = graph::DType::f32;
  std::byte* data = nullptr;

  [[nodiscard]] bool is_bf16() const { return dtype == graph::DType::bf16; }
  Reals operator+(std::int64_t elements) const { return {dtype, data + (elements * (is_bf16() ? 2 : 4))}; }

  // One element at a time, for the kernels too small to need vectors.
  [[nodiscard]] float get(std::int64_t index) const {
    if (!is_bf16()) return reinterpret_cast<const float*>(data)[index];
    return std::bit_cast<float>(std::uint32_t{reinterpret_cast<const std::uint16_t*>(data)[index]} << 16U);
  }
  void set(std::int64_t index, float value) const {
    if (!is_bf16()) {
      reinterpret_cast<float*>(data)[index] = value;
      return;
    }
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t to_nearest_even = 0x7FFFU + ((bits >> 16U) & 1U);
    reinterpret_cast<std::uint16_t*>(data)[index] =
        static_cast<std::uint16_t>((bits + to_nearest_even) >> 16U);
  }
};

struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
};

// One of `parts` nearly equal shares of [0, count).
inline Range share(std::int64_t count, std::int64_t part, std::int64_t parts) {
  return {count * part / parts, count * (part + 1) / parts};
}

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }

}  // namespace trainfare::backend::cpu::kernels
