#pragma once

#include "engine/backend/cpu/kernels/reals.h"
#include "engine/graph/window.h"

namespace trainfare::backend::cpu::kernels {

// A winner is one byte: its position in the window, counted row by row, padding included.
inline constexpr std::int64_t kMostPoolPositions = 256;

// Each takes one example. An addend may be null, or the result itself.
void max_pool(const graph::Geometry& at, Reals x, Reals y, std::uint8_t* winners);
// Gives each input the sum of the gradients of the windows that it won.
void spread_to_winners(const graph::Geometry& at, Reals g, const std::uint8_t* winners, Reals addend,
                       Reals result);

// A window that lies wholly past the edge gives zero.
void average_pool(const graph::Geometry& at, Reals x, Reals y);
// Its gradient.
void spread_evenly(const graph::Geometry& at, Reals g, Reals addend, Reals result);

}  // namespace trainfare::backend::cpu::kernels
