#include "engine/backend/cpu/kernels/sparse_gemm.h"

#include <algorithm>
#include <array>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backend/cpu/kernels/sparse_gemm.cpp"
#include <hwy/foreach_target.h>

#include "engine/backend/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {
namespace {

using Bits = std::uint64_t;
constexpr std::int64_t kSide = sparse::kPanelSide;
constexpr std::int64_t kVectors = kSide / kLanes;
constexpr std::int64_t kMostPanels = BlockedGemm::kMostColumns / kSide;
constexpr std::int64_t kMostRows = 400;
constexpr std::int64_t kRowsBetweenFetches = 4;
constexpr std::int64_t kLineFloats = 16;
constexpr std::int64_t kGroupFloats = (kSide + 1) * kLineFloats;  // In different cache sets.

using Strip = std::array<float, kSide>;
using Panel = std::array<Strip, kSide>;

// Some rows of a tile, and kSide of the depth.
struct Workspace {
  std::array<std::array<Strip, kMostRows>, kMostPanels> sums;
  std::array<float, kMostRows / kLineFloats * kGroupFloats> left;
  std::array<Panel, kMostPanels> right;
  std::array<Bits, kMostRows> bits;  // Set where a row of `left` is not zero.
};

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

// Calls body(place, vector) over kSide floats. Those past `count` are zero.
template <class Body>
HWY_INLINE void for_strip(const float* from, std::int64_t count, const Body& body) {
  if (count >= kSide) {
    HWY_UNROLL(16) for (std::int64_t i = 0; i < kSide; i += kLanes) body(i, load(from + i));
  } else {
    for (std::int64_t i = 0; i < kSide; i += kLanes)
      body(i, i < count ? load(from + i, std::min(kLanes, count - i)) : splat(0));
  }
}

void pack_left(const Block& left, Workspace& space) {
  for (std::int64_t row = 0; row < left.rows; ++row) {
    Bits bits = 0;
    for_strip(left.at(row, 0), left.columns, [&](std::int64_t i, Vector x) HWY_ATTR {
      store(x, &space.left[(row * kSide) + i]);
      bits |= hn::BitsFromMask(kFloats, x != splat(0)) << i;
    });
    space.bits[row] = bits;
  }
}

// Where a row's first factor is packed. Transposed ones stay so, in groups as wide as a cache line.
template <bool kIsTransposed>
constexpr std::int64_t place_of(std::int64_t row) {
  return kIsTransposed ? (row / kLineFloats * kGroupFloats) + (row % kLineFloats) : row * kSide;
}

void pack_transposed_left(const Block& left, Workspace& space) {
  const hn::RebindToUnsigned<FloatTag> words;
  constexpr std::int64_t kHalf = kSide / 2;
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
template <std::int64_t kFactorStride>
HWY_INLINE void add_strips(Bits bits, const float* factors, const Panel& panel, const float* start,
                           float* total) {
  // Eight sums at least must be under way to hide the latency of a multiply-add.
  constexpr std::int64_t kSets = divide_up(8, kVectors);
  std::array<std::array<Vector, kVectors>, kSets> sums;
  HWY_UNROLL(16) for (int j = 0; j < kVectors; ++j) {
    sums[kSets - 1][j] = splat(0);
    sums[0][j] = load(start + (j * kLanes));
  }
  while (bits != 0) {
    HWY_UNROLL(2) for (int set = 0; set < kSets; ++set) {
      if (bits == 0) break;
      const std::int64_t k = std::countr_zero(bits);
      bits &= bits - 1;
      const Vector factor = splat(factors[k * kFactorStride]);
      const float* strip = panel[k].data();
      HWY_UNROLL(16)
      for (int j = 0; j < kVectors; ++j)
        sums[set][j] = hn::MulAdd(factor, load(strip + (j * kLanes)), sums[set][j]);
    }
  }
  HWY_UNROLL(16)
  for (int j = 0; j < kVectors; ++j)
    store(kSets > 1 ? sums[0][j] + sums[kSets - 1][j] : sums[0][j], total + (j * kLanes));
}

// A strip for each row.
template <class Float>
struct Strips {
  Float* first;
  std::int64_t stride;
};

template <bool kIsTransposed>
HWY_NOINLINE void add_panel(const Workspace& space, const Panel& panel, std::int64_t rows,
                            Strips<const float> starts, Strips<float> totals,
                            std::array<Fetcher, 2>& fetchers) {
  for (std::int64_t row = 0; row < rows; ++row) {
    if (row % kRowsBetweenFetches == 0) {
      for (Fetcher& fetcher : fetchers) fetcher.take_turn();
    }
    add_strips<kIsTransposed ? kLineFloats : 1>(space.bits[row], &space.left[place_of<kIsTransposed>(row)],
                                                panel, starts.first + (row * starts.stride),
                                                totals.first + (row * totals.stride));
  }
}

void pack_right(const Block& right, Workspace& space) {
  for (std::int64_t k = 0; k < right.rows; ++k) {
    for (std::int64_t column = 0; column < right.columns; column += kSide) {
      for_strip(right.at(k, column), right.columns - column,
                [&](std::int64_t i, Vector x) HWY_ATTR { store(x, &space.right[column / kSide][k][i]); });
    }
  }
}

void store_sums(const BlockedGemm& gemm, Range rows, Range columns, const Workspace& space) {
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    float* result = gemm.result + (row * gemm.result_stride) + columns.begin;
    for_vectors(columns.size(), [&](std::int64_t i, auto n) HWY_ATTR {
      const Vector sum = load(&space.sums[i / kSide][row - rows.begin][i % kSide]);
      store(plus(sum, gemm.addend.data, (row * gemm.addend.stride) + columns.begin + i, n), result + i, n);
    });
  }
}

// Up to kMostRows rows of a tile.
template <bool kIsTransposed>
void multiply_part(const BlockedGemm& gemm, Range rows, Range columns, Range depth, Workspace& space) {
  const std::int64_t panels = divide_up(columns.size(), kSide);
  static constexpr Strip kZeros{};
  const bool ends_in_result = gemm.addend.data == nullptr && columns.size() % kSide == 0;
  for (std::int64_t k = depth.begin; k < depth.end; k += kSide) {
    const Range now{k, std::min(k + kSide, depth.end)};
    const Range next{now.end, std::min(now.end + kSide, depth.end)};
    (kIsTransposed ? pack_transposed_left : pack_left)({gemm.left, rows, now}, space);
    pack_right({gemm.right, now, columns}, space);
    const std::int64_t turns = panels * divide_up(rows.size(), kRowsBetweenFetches);
    std::array fetchers{Fetcher({gemm.left, rows, next}, turns), Fetcher({gemm.right, next, columns}, turns)};
    for (std::int64_t panel = 0; panel < panels; ++panel) {
      float* sums = space.sums[panel][0].data();
      float* result = gemm.result + (rows.begin * gemm.result_stride) + columns.begin + (panel * kSide);
      add_panel<kIsTransposed>(
          space, space.right[panel], rows.size(),
          k == depth.begin ? Strips<const float>{kZeros.data(), 0} : Strips<const float>{sums, kSide},
          ends_in_result && now.end == depth.end ? Strips<float>{result, gemm.result_stride}
                                                 : Strips<float>{sums, kSide},
          fetchers);
    }
  }
  if (!ends_in_result) store_sums(gemm, rows, columns, space);
}

void multiply_parts(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch) {
  const auto multiply = gemm.left.is_transposed ? multiply_part<true> : multiply_part<false>;
  const std::int64_t parts = divide_up(rows.size(), kMostRows);
  for (std::int64_t part = 0; part < parts; ++part) {
    const Range own = share(rows.size(), part, parts);
    multiply(gemm, {rows.begin + own.begin, rows.begin + own.end}, columns, depth,
             *reinterpret_cast<Workspace*>(scratch));
  }
}

}  // namespace
}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainfare::backend::cpu::kernels {

HWY_EXPORT(multiply_parts);

std::int64_t sparse::gemm_scratch_bytes() { return sizeof(HWY_NAMESPACE::Workspace); }

void sparse::multiply_tile(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_parts)(gemm, rows, columns, depth, scratch);
}

}  // namespace trainfare::backend::cpu::kernels
#endif
