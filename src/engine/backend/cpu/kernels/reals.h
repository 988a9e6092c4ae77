#pragma once

// Kernels are serial functions on raw memory. They know nothing of graphs or threads.

#include <cstdint>

#include "engine/graph/reals.h"

namespace trainfare::backend::cpu::kernels {

using graph::Reals;

inline Reals reals_at(float* first) { return {graph::DType::f32, reinterpret_cast<std::byte*>(first)}; }

// Rows that need not be next to each other.
struct Rows {
  Reals first;
  std::int64_t stride = 0;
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
