#include "engine/backend/cpu/kernels/sparse_gemm.h"

#include <algorithm>
#include <array>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backend/cpu/kernels/sparse_gemm.cpp"
#include <hwy/foreach_target.h>

#include "engine/backend/cpu/kernels/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kRowsBetweenFetches = 4;
constexpr std::int64_t kGroupFloats = (kPanelStrips + 1) * kLineFloats;  // In different cache sets.

// Some rows of a tile, and kPanelStrips of the depth. The sums are in order of panels.
struct Workspace {
  std::array<float, kMostRows * BlockedGemm::kMostColumns> sums;
  std::array<float, kMostRows / kLineFloats * kGroupFloats> left;
  std::array<float, kPanelStrips * kWideStrip> panel;
  std::array<Bits, kMostRows> bits;  // Set where a row of `left` is not zero.
};

void pack_left(const Block& left, Workspace& space) {
  for (std::int64_t row = 0; row < left.rows; ++row) {
    Bits bits = 0;
    read_strip<kPanelStrips>(left.at(row, 0), left.columns, [&](std::int64_t i, Vector x) HWY_ATTR {
      store(x, &space.left[(row * kPanelStrips) + i]);
      bits |= hn::BitsFromMask(kFloats, x != splat(0)) << i;
    });
    space.bits[row] = bits;
  }
}

// Where a row's first factor is packed. Transposed ones stay so, in groups as wide as a cache line.
template <bool kIsTransposed>
constexpr std::int64_t place_of(std::int64_t row) {
  return kIsTransposed ? (row / kLineFloats * kGroupFloats) + (row % kLineFloats) : row * kPanelStrips;
}

void pack_transposed_left(const Block& left, Workspace& space) {
  const hn::RebindToUnsigned<FloatTag> words;
  constexpr std::int64_t kHalf = kPanelStrips / 2;
  std::array<std::array<std::uint32_t, kMostRows>, 2> halves{};
  for (std::int64_t k = 0; k < left.rows; ++k) {
    const auto bit = hn::Set(words, 1U << (k % kHalf));
    const float* line = left.at(k, 0);
    std::uint32_t* bits = halves[k / kHalf].data();
    for_vectors(left.columns, [&](std::int64_t row, auto n) HWY_ATTR {
      const Vector x = load(line + row, n);
      store(x, &space.left[place_of<true>(row) + (k * kLineFloats)]);
      hn::StoreU(hn::LoadU(words, bits + row) | hn::IfThenElseZero(hn::RebindMask(words, x != splat(0)), bit),
                 words, bits + row);
    });
  }
  for (std::int64_t row = 0; row < left.columns; ++row)
    space.bits[row] = halves[0][row] | (Bits{halves[1][row]} << kHalf);
}

// To `start`, adds for each bit that factor times that strip of the panel.
template <std::int64_t kWidth, std::int64_t kFactorStride>
HWY_INLINE void add_strips(Bits bits, const float* factors, const float* panel, const float* start,
                           float* total) {
  constexpr std::int64_t kVectors = kWidth / kLanes;
  // Eight sums at least must be under way to hide the latency of a multiply-add.
  constexpr std::int64_t kSets = divide_up(8, kVectors);
  std::array<std::array<Vector, kVectors>, kSets> sums;
  HWY_UNROLL(24) for (int j = 0; j < kVectors; ++j) {
    sums[kSets - 1][j] = splat(0);
    sums[0][j] = load(start + (j * kLanes));
  }
  while (bits != 0) {
    HWY_UNROLL(2) for (int set = 0; set < kSets; ++set) {
      if (bits == 0) break;
      const std::int64_t k = std::countr_zero(bits);
      bits &= bits - 1;
      const Vector factor = splat(factors[k * kFactorStride]);
      const float* strip = panel + (k * kWidth);
      HWY_UNROLL(24)
      for (int j = 0; j < kVectors; ++j)
        sums[set][j] = hn::MulAdd(factor, load(strip + (j * kLanes)), sums[set][j]);
    }
  }
  HWY_UNROLL(24)
  for (int j = 0; j < kVectors; ++j)
    store(kSets > 1 ? sums[0][j] + sums[kSets - 1][j] : sums[0][j], total + (j * kLanes));
}

// A strip for each row.
template <class Float>
struct Strips {
  Float* first;
  std::int64_t stride;
};

template <std::int64_t kWidth, bool kIsTransposed>
HWY_NOINLINE void add_panel(const Workspace& space, const float* panel, std::int64_t rows,
                            Strips<const float> starts, Strips<float> totals,
                            std::array<Fetcher, 2>& fetchers) {
  for (std::int64_t row = 0; row < rows; ++row) {
    if (row % kRowsBetweenFetches == 0) {
      for (Fetcher& fetcher : fetchers) fetcher.take_turn();
    }
    add_strips<kWidth, kIsTransposed ? kLineFloats : 1>(
        space.bits[row], &space.left[place_of<kIsTransposed>(row)], panel,
        starts.first + (row * starts.stride), totals.first + (row * totals.stride));
  }
}

void store_sums(const BlockedGemm& gemm, Range rows, Range columns, Strips<const float> sums) {
  for (std::int64_t row = rows.begin; row < rows.end; ++row, sums.first += sums.stride) {
    float* result = gemm.result + (row * gemm.result_stride) + columns.begin;
    for_vectors(columns.size(), [&](std::int64_t i, auto n) HWY_ATTR {
      const std::int64_t place = (row * gemm.addend.stride) + columns.begin + i;
      store(plus(load(sums.first + i), gemm.addend.data, place, n), result + i, n);
    });
  }
}

// Up to kMostRows rows of a tile.
template <bool kIsTransposed>
void multiply_part(const BlockedGemm& gemm, Range rows, Range columns, Range depth, Workspace& space) {
  static constexpr std::array<float, kWideStrip> kZeros{};
  const std::int64_t turns =
      divide_up(columns.size(), kWideStrip) * divide_up(rows.size(), kRowsBetweenFetches);
  for (std::int64_t k = depth.begin; k < depth.end; k += kPanelStrips) {
    const Range now{k, std::min(k + kPanelStrips, depth.end)};
    const Range next{now.end, std::min(now.end + kPanelStrips, depth.end)};
    (kIsTransposed ? pack_transposed_left : pack_left)({gemm.left, rows, now}, space);
    std::array fetchers{Fetcher({gemm.left, rows, next}, turns), Fetcher({gemm.right, next, columns}, turns)};
    for_strips(columns, [&]<std::int64_t kWidth>(Range own) HWY_ATTR {
      pack<kWidth>({gemm.right, now, own}, space.panel.data());
      const bool is_last = now.end == depth.end;
      const bool ends_in_result = is_last && gemm.addend.data == nullptr && own.size() == kWidth;
      float* sums = &space.sums[(own.begin - columns.begin) * kMostRows];
      float* result = gemm.result + (rows.begin * gemm.result_stride) + own.begin;
      add_panel<kWidth, kIsTransposed>(
          space, space.panel.data(), rows.size(),
          k == depth.begin ? Strips<const float>{kZeros.data(), 0} : Strips<const float>{sums, kWidth},
          ends_in_result ? Strips<float>{result, gemm.result_stride} : Strips<float>{sums, kWidth}, fetchers);
      if (is_last && !ends_in_result) store_sums(gemm, rows, own, {sums, kWidth});
    });
  }
}

void multiply_parts(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch) {
  const auto multiply = gemm.left.is_transposed ? multiply_part<true> : multiply_part<false>;
  for_parts(rows, [&](Range part) HWY_ATTR {
    multiply(gemm, part, columns, depth, *reinterpret_cast<Workspace*>(scratch));
  });
}

}  // namespace
}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainfare::backend::cpu::kernels {

HWY_EXPORT(multiply_parts);

double sparse::gemm_pays_below(std::int64_t columns) {
  constexpr double kRelativeRate = 0.65;  // It loads a vector for each multiply-add.
  constexpr std::int64_t kStrip = HWY_NAMESPACE::kNarrowStrip;
  return kRelativeRate * static_cast<double>(columns) /
         static_cast<double>(divide_up(columns, kStrip) * kStrip);
}

std::int64_t sparse::gemm_scratch_bytes() { return sizeof(HWY_NAMESPACE::Workspace); }

void sparse::multiply_tile(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_parts)(gemm, rows, columns, depth, scratch);
}

}  // namespace trainfare::backend::cpu::kernels
#endif
