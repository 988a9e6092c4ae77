#include "engine/backend/cpu/kernels/gated_gemm.h"

#include <array>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backend/cpu/kernels/gated_gemm.cpp"
#include <hwy/foreach_target.h>

#include "engine/backend/cpu/kernels/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {
namespace {

// Some rows of a tile, and one strip of the depth. Its size must not depend on the instruction set.
struct Workspace {
  std::array<float, kMostRows * kWideStrip> left;
  std::array<float, kPanelStrips * kWideStrip> panel;
  std::array<float, kPanelStrips * 4> pairs;  // One row's dot products, partly added up.
  // Both are in order of panels, and then of rows. A row has sums only for its bits, in whole vectors.
  std::array<float, kMostRows * BlockedGemm::kMostColumns> sums;
  std::array<Bits, kMostRows * BlockedGemm::kMostColumns / kPanelStrips> bits;
};

#if HWY_TARGET == HWY_AVX2

constexpr std::int64_t kRowsAhead = 2;

// Three rounds of these add up the lanes of eight vectors, and leave the totals in order.
HWY_INLINE Vector fold_singles(Vector a, Vector b) {
  return hn::InterleaveLower(kFloats, a, b) + hn::InterleaveUpper(kFloats, a, b);
}
HWY_INLINE Vector fold_pairs(Vector a, Vector b) {
  return hn::BitCast(kFloats, hn::InterleaveLower(kFloatPairs, hn::BitCast(kFloatPairs, a),
                                                  hn::BitCast(kFloatPairs, b))) +
         hn::BitCast(kFloats, hn::InterleaveUpper(kFloatPairs, hn::BitCast(kFloatPairs, a),
                                                  hn::BitCast(kFloatPairs, b)));
}
HWY_INLINE Vector fold_halves(Vector a, Vector b) {
  return hn::ConcatLowerUpper(kFloats, b, a) + hn::ConcatUpperLower(kFloats, b, a);
}

// For each bit, adds to the next sum the dot product of `strip` and that strip of the panel. Returns where
// the next row's sums start.
template <std::int64_t kWidth>
HWY_INLINE float* add_dot_products(Bits bits, const float* strip, Workspace& space, bool is_first,
                                   float* sums) {
  constexpr std::int64_t kVectors = kWidth / kLanes;
  std::array<Vector, kVectors> own;
  HWY_UNROLL(12) for (int j = 0; j < kVectors; ++j) own[j] = load(strip + (j * kLanes));
  const auto next_products = [&]() HWY_ATTR {
    // With no bit left, the last strip makes up the pair.
    const float* other = &space.panel[std::countr_zero(bits | (Bits{1} << (kPanelStrips - 1))) * kWidth];
    bits &= bits - 1;
    std::array chains{own[0] * load(other), own[1] * load(other + kLanes)};
    HWY_UNROLL(12)
    for (int j = 2; j < kVectors; ++j)
      chains[j % 2] = hn::MulAdd(own[j], load(other + (j * kLanes)), chains[j % 2]);
    return chains[0] + chains[1];
  };

  // More folding in this loop slows the multiply-adds by more than it saves.
  float* end = space.pairs.data();
  for (; bits != 0; end += kLanes) {
    const Vector first = next_products();
    store(fold_singles(first, next_products()), end);
  }
  // Lanes past the last bit take whatever is there, and are never used.
  for (const float* four = space.pairs.data(); four < end; four += 4 * kLanes, sums += kLanes) {
    const Vector totals = fold_halves(fold_pairs(load(four), load(four + kLanes)),
                                      fold_pairs(load(four + (2 * kLanes)), load(four + (3 * kLanes))));
    store(is_first ? totals : totals + load(sums), sums);
  }
  return sums;
}

HWY_INLINE void fetch_ahead(const Matrix& matrix, std::int64_t row, Range columns) {
  if (matrix.data == nullptr) return;
  const float* first = matrix.data + ((row + kRowsAhead) * matrix.stride) + columns.begin;
  for (std::int64_t i = 0; i < kPanelStrips; i += kLineFloats) __builtin_prefetch(first + i, 0, 2);
}

HWY_INLINE Bits read_gate(const Matrix& gate, std::int64_t row, Range columns) {
  fetch_ahead(gate, row, columns);
  Bits bits = 0;
  read_strip<kPanelStrips>(gate.data + (row * gate.stride) + columns.begin, columns.size(),
                           [&](std::int64_t i, Vector x)
                               HWY_ATTR { bits |= hn::BitsFromMask(kFloats, x > splat(0)) << i; });
  return bits;
}

// For each byte, the lane that each of its bits takes when lanes are dealt to the set ones. The rest are
// negative.
constexpr auto kDeals = [] {
  std::array<std::array<std::int32_t, kLanes>, 256> deals{};
  for (unsigned byte = 0; byte < deals.size(); ++byte) {
    for (int bit = 0, lane = 0; bit < kLanes; ++bit) deals[byte][bit] = (byte >> bit & 1U) != 0 ? lane++ : -1;
  }
  return deals;
}();

HWY_INLINE void put_row(const BlockedGemm& gemm, Bits bits, const float* sums, std::int64_t row,
                        Range columns) {
  const auto start = [&](const Matrix& matrix) {
    fetch_ahead(matrix, row, columns);
    return matrix.data == nullptr ? nullptr : matrix.data + (row * matrix.stride) + columns.begin;
  };
  const float* addend = start(gemm.addend);
  const float* bypass = start(gemm.bypass);
  fetch_ahead({gemm.result, gemm.result_stride}, row, columns);
  float* result = gemm.result + (row * gemm.result_stride) + columns.begin;
  const auto put = [&](std::int64_t i, auto n) HWY_ATTR {
    const auto byte = static_cast<std::uint8_t>(bits >> i);
    const auto deal = hn::LoadU(hn::RebindToSigned<FloatTag>(), kDeals[byte].data());
    const Vector sum = hn::TableLookupLanes(load(sums), hn::IndicesFromVec(kFloats, hn::Abs(deal)));
    const Vector gated =
        hn::IfThenZeroElse(hn::RebindMask(kFloats, hn::IsNegative(deal)), plus(sum, addend, i, n));
    store(plus(gated, bypass, i, n), result + i, n);
    sums += std::popcount(byte);
  };
  if (columns.size() < kPanelStrips) return for_vectors(columns.size(), put);
  HWY_UNROLL(8) for (std::int64_t i = 0; i < kPanelStrips; i += kLanes) put(i, Whole{});
}

// Up to kMostRows rows of a tile, over the part `now` of the depth. `gemm` is a copy, which no store can
// change.
template <std::int64_t kWidth>
HWY_NOINLINE void add_strip(const BlockedGemm gemm, Range rows, Range columns, Range depth, Range now,
                            Workspace& space) {
  const Block left(gemm.left, rows, now);
  const Range next{now.end, std::min(now.end + kWideStrip, depth.end)};
  const std::int64_t turns = divide_up(columns.size(), kPanelStrips) * rows.size();
  std::array fetchers{Fetcher({gemm.left, rows, next}, turns), Fetcher({gemm.right, next, columns}, turns)};
  const bool is_first = now.begin == depth.begin;
  const bool is_last = now.end == depth.end;
  Bits* bits = space.bits.data();
  float* sums = space.sums.data();
  for (std::int64_t column = columns.begin; column < columns.end; column += kPanelStrips) {
    const Range own{column, std::min(column + kPanelStrips, columns.end)};
    pack<kWidth>({gemm.right, now, own}, space.panel.data());
    for (std::int64_t row = rows.begin; row < rows.end; ++row, ++bits) {
      for (Fetcher& fetcher : fetchers) fetcher.take_turn();
      if (is_first) *bits = read_gate(gemm.gate, row, own);
      float* strip = &space.left[(row - rows.begin) * kWidth];
      if (column == columns.begin) {  // Packed a row early, beside the arithmetic.
        if (row == rows.begin) copy_strip<kWidth>(left.at(0, 0), left.columns, strip);
        if (row + 1 < rows.end)
          copy_strip<kWidth>(left.at(row + 1 - rows.begin, 0), left.columns, strip + kWidth);
      }
      const float* first_sum = sums;
      sums = add_dot_products<kWidth>(*bits, strip, space, is_first, sums);
      if (is_last) put_row(gemm, *bits, first_sum, row, own);
    }
  }
}

void multiply_gated_tile(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch) {
  for_parts(rows, [&](Range part) HWY_ATTR {
    for_strips(depth, [&]<std::int64_t kWidth>(Range now) HWY_ATTR {
      add_strip<kWidth>(gemm, part, columns, depth, now, *reinterpret_cast<Workspace*>(scratch));
    });
  });
}

#else

void multiply_gated_tile(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch) {
  multiply_tile(gemm, rows, columns, depth, scratch);
}

#endif

// Against the whole product's, as measured. With AVX-512, adding up lanes would be twice the share of the
// work.
double gated_rate() { return HWY_TARGET == HWY_AVX2 ? 0.75 : 0; }

}  // namespace
}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainfare::backend::cpu::kernels {

HWY_EXPORT(gated_rate);
HWY_EXPORT(multiply_gated_tile);

double gated::pays_below(std::int64_t depth) {
  constexpr std::int64_t kOverhead = 24;  // Reading the gate and placing a sum, in elements of the depth.
  constexpr std::int64_t kStrip = HWY_NAMESPACE::kNarrowStrip;
  return HWY_DYNAMIC_DISPATCH(gated_rate)() * static_cast<double>(depth) /
         static_cast<double>((divide_up(depth, kStrip) * kStrip) + kOverhead);
}

std::int64_t gated::scratch_bytes() { return sizeof(HWY_NAMESPACE::Workspace); }

void gated::multiply_tile(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_gated_tile)(gemm, rows, columns, depth, scratch);
}

}  // namespace trainfare::backend::cpu::kernels
#endif
