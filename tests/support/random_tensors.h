#pragma once

// For the CPU back end's property tests.

#include <rapidcheck.h>

#include <cmath>
#include <span>
#include <vector>

#include "base/random.h"
#include "engine/graph/reals.h"

namespace trainfare::backend::cpu {

inline std::int64_t between(std::int64_t least, std::int64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

inline std::vector<std::byte> random_tensor(const graph::TensorType& type, float least) {
  std::vector<std::byte> bytes(type.bytes());
  const RandomKey key(static_cast<std::uint32_t>(bytes.size()));
  for (std::int64_t i = 0; i < type.elements(); ++i)
    graph::Reals{type.dtype, bytes.data()}.set(
        i, std::lerp(least, 1.0F, key.uniform(static_cast<std::uint32_t>(i))));
  return bytes;
}

// By relative L2 distance.
inline bool are_close(const graph::TensorType& type, std::span<std::byte> own, std::span<std::byte> reference,
                      double tolerance) {
  double error = 0;
  double size = 0;
  for (std::int64_t i = 0; i < type.elements(); ++i) {
    const double expected = graph::Reals{type.dtype, reference.data()}.get(i);
    error += std::pow(graph::Reals{type.dtype, own.data()}.get(i) - expected, 2);
    size += expected * expected;
  }
  return std::sqrt(error) <= tolerance * std::sqrt(size);
}

}  // namespace trainfare::backend::cpu
