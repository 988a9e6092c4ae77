// What the two GEMMs that skip zeros share. Both hold one strip of floats in registers, and a word's bits
// pick strips for it from a panel that stays in the first cache.

#if defined(TRAINFARE_STRIPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINFARE_STRIPS_INL_H
#undef TRAINFARE_STRIPS_INL_H
#else
#define TRAINFARE_STRIPS_INL_H
#endif

#include <utility>

#include "engine/backend/cpu/kernels/blocked_gemm.h"
#include "engine/backend/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {

using Bits = std::uint64_t;
inline constexpr std::int64_t kPanelStrips = 64;
inline constexpr std::int64_t kNarrowStrip = 64;
inline constexpr std::int64_t kWideStrip = 96;  // Twelve of AVX2's sixteen registers.
inline constexpr std::int64_t kMostRows = 400;  // Their sums stay in the second cache.

// Covers a range with strips, by calling body<width>(part). Only the last part may be less than its width.
template <class Body>
HWY_INLINE void for_strips(Range range, const Body& body) {
  for (std::int64_t first = range.begin; first < range.end;) {
    const std::int64_t rest = range.end - first;
    const bool is_wide = rest > 2 * kNarrowStrip || (rest > kNarrowStrip && rest <= kWideStrip);
    const Range part{first, first + std::min(rest, is_wide ? kWideStrip : kNarrowStrip)};
    is_wide ? body.template operator()<kWideStrip>(part) : body.template operator()<kNarrowStrip>(part);
    first = part.end;
  }
}

// Calls body(place, vector) over kWidth floats. Those past `count` are zero.
template <std::int64_t kWidth, class Body>
HWY_INLINE void read_strip(const float* from, std::int64_t count, const Body& body) {
  if (count >= kWidth) {
    HWY_UNROLL(24) for (std::int64_t i = 0; i < kWidth; i += kLanes) body(i, load(from + i));
  } else {
    for (std::int64_t i = 0; i < kWidth; i += kLanes)
      body(i, i < count ? load(from + i, std::min(kLanes, count - i)) : splat(0));
  }
}

template <std::int64_t kWidth>
HWY_INLINE void copy_strip(const float* from, std::int64_t count, float* to) {
  read_strip<kWidth>(from, count, [&](std::int64_t i, Vector x) HWY_ATTR { store(x, to + i); });
}

// Calls body(rows) on equal parts of up to kMostRows.
template <class Body>
HWY_INLINE void for_parts(Range rows, const Body& body) {
  const std::int64_t parts = divide_up(rows.size(), kMostRows);
  for (std::int64_t part = 0; part < parts; ++part) {
    const Range own = share(rows.size(), part, parts);
    body(Range{rows.begin + own.begin, rows.begin + own.end});
  }
}

// A rectangle of a matrix, as it lies in memory.
struct Block {
  const float* first = nullptr;
  std::int64_t stride = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  Block(const Matrix& matrix, Range down, Range across) : stride(matrix.stride) {
    if (matrix.is_transposed) std::swap(down, across);
    first = matrix.data + (down.begin * stride) + across.begin;
    rows = down.size();
    columns = across.size();
  }
  [[nodiscard]] const float* at(std::int64_t row, std::int64_t column) const {
    return first + (row * stride) + column;
  }
};

template <std::int64_t kWidth>
void pack(const Block& block, float* to) {
  for (std::int64_t row = 0; row < block.rows; ++row)
    copy_strip<kWidth>(block.at(row, 0), block.columns, to + (row * kWidth));
}

// Brings a block into the second cache a little at a time, beside the arithmetic.
class Fetcher {
 public:
  Fetcher(const Block& block, std::int64_t turns)
      : block_(block), lines_a_turn_(divide_up(block.rows * divide_up(block.columns, kLineFloats), turns)) {}

  HWY_INLINE void take_turn() {
    for (std::int64_t line = 0; line < lines_a_turn_ && block_.rows > 0; ++line) {
      __builtin_prefetch(block_.first + column_, 0, 2);
      if (column_ += kLineFloats; column_ < block_.columns) continue;
      column_ = 0;
      block_.first += block_.stride;
      --block_.rows;
    }
  }

 private:
  Block block_;
  std::int64_t lines_a_turn_;
  std::int64_t column_ = 0;
};

}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
