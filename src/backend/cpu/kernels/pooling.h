#pragma once

#include "backend/cpu/kernels/reals.h"
#include "graph/window.h"

namespace trainfare::backend::cpu::kernels {

// A winner is one byte: its position in the window, counted row by row, padding included.
inline constexpr std::int64_t kMostPoolPositions = 256;

// Addresses are those of the whole batch.
void max_pool(const graph::Geometry& at, Reals x, Reals y, std::uint8_t* winners, Range examples);
// Gives each input the sum of the gradients of the windows that it won.
void spread_to_winners(const graph::Geometry& at, Reals g, const std::uint8_t* winners, Reals result,
                       Range examples);

// A window that lies wholly past the edge gives zero.
void average_pool(const graph::Geometry& at, Reals x, Reals y, Range examples);
// Its gradient.
void spread_evenly(const graph::Geometry& at, Reals g, Reals result, Range examples);

}  // namespace trainfare::backend::cpu::kernels
