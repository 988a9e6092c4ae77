#include "engine/backend/cpu/kernels/gemm.h"

#include <algorithm>
#include <cstring>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backend/cpu/kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include "engine/backend/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {
namespace {

constexpr int kMostRows = 6;
constexpr std::int64_t kLineBytes = 64;
constexpr std::int64_t kWordsBetweenFetches = 128 / kLanes;

void pace(Lookahead& lookahead, std::int64_t multiply_adds_at_once) {
  const std::int64_t fetches = std::max<std::int64_t>(1, lookahead.multiply_adds / multiply_adds_at_once);
  for (std::size_t i = 0; i < lookahead.count; ++i)
    lookahead.streams[i].bytes_at_once =
        divide_up(lookahead.streams[i].bytes, fetches * kLineBytes) * kLineBytes;
}

HWY_INLINE void fetch_some(Lookahead& lookahead) {
  for (std::size_t i = 0; i < lookahead.count; ++i) {
    Lookahead::Stream& stream = lookahead.streams[i];
    const std::int64_t bytes = std::min(stream.bytes_at_once, stream.bytes_left);
    for (std::int64_t line = 0; line < bytes; line += kLineBytes)
      __builtin_prefetch(stream.next + line, 0, 2);
    stream.next += bytes;
    stream.bytes_left -= bytes;
  }
}

// A block of the result, held in registers throughout.
template <int kRows, int kVectors, bool kIsPaired>
struct Block {
  std::array<std::array<Vector, kVectors>, kRows> sums;

  HWY_INLINE Block(const Gemm& gemm, std::int64_t row, std::int64_t column) {
    if (gemm.start.first == nullptr) {
      for_sums(0, [](Vector& sum, std::int64_t) HWY_ATTR { sum = splat(0); });
    } else {
      const float* start = gemm.start.first + (row * gemm.start.stride) + column;
      for_sums(gemm.start.stride, [&](Vector& sum, std::int64_t at) HWY_ATTR { sum = load(start + at); });
    }
  }

  template <class Body>
  HWY_INLINE void for_sums(std::int64_t stride, const Body& body) {
    HWY_UNROLL(6) for (int i = 0; i < kRows; ++i) {
      HWY_UNROLL(8) for (int j = 0; j < kVectors; ++j) body(sums[i][j], (i * stride) + (j * kLanes));
    }
  }

  static HWY_INLINE Vector add_product(Vector left, Vector right, Vector sum) {
    if constexpr (kIsPaired) {
      const hn::Repartition<Bf16, FloatTag> pairs;
      Vector odd = splat(0);
      sum = hn::ReorderWidenMulAccumulate(kFloats, hn::BitCast(pairs, left), hn::BitCast(pairs, right), sum,
                                          odd);
      return hn::RearrangeToOddPlusEven(sum, odd);
    } else {
      return hn::MulAdd(left, right, sum);
    }
  }

  HWY_INLINE void add(const std::byte* left, std::int64_t row_bytes, const Word* right) {
    std::array<Vector, kVectors> row;
    HWY_UNROLL(8) for (int j = 0; j < kVectors; ++j) row[j] = load(right + (j * kLanes));
    HWY_UNROLL(6) for (int i = 0; i < kRows; ++i) {
      Word word = 0;
      std::memcpy(&word, left + (i * row_bytes), sizeof word);
      HWY_UNROLL(8)
      for (int j = 0; j < kVectors; ++j) sums[i][j] = add_product(splat(word), row[j], sums[i][j]);
    }
  }
};

template <int kRows, int kVectors, bool kIsPaired>
HWY_NOINLINE HWY_FLATTEN void multiply_blocks(const Gemm& gemm, Range rows, std::int64_t column) {
  const Gemm::Left left = gemm.left;
  const std::int64_t right_stride = gemm.right.stride;
  for (std::int64_t row = rows.begin; row < rows.end; row += kRows) {
    Block<kRows, kVectors, kIsPaired> block(gemm, row, column);
    const std::byte* run = static_cast<const std::byte*>(left.first) + (row * left.row_bytes);
    const Word* right = gemm.right.first + column;
    std::int64_t words_left = gemm.depth;
    do {
      if (gemm.lookahead != nullptr) fetch_some(*gemm.lookahead);
      const std::byte* word = run;
      const Word* end = right + (std::min(words_left, left.run_words) * right_stride);
      do {
        block.add(word, left.row_bytes, right);
        word += left.depth_bytes;
        right += right_stride;
      } while (right != end);
      run += left.run_bytes;
      words_left -= left.run_words;
    } while (words_left > 0);
    const Vector least = splat(gemm.has_relu ? 0 : -std::numeric_limits<float>::infinity());
    with_types(
        [&](auto* result) HWY_ATTR {
          block.for_sums(gemm.result.stride, [&](Vector sum, std::int64_t at)
                                                 HWY_ATTR { store(hn::Max(least, sum), result + at); });
        },
        gemm.result.first + ((row * gemm.result.stride) + column));
  }
}

// All the panels of this width and narrower ones, from `column` on. Rows are shared evenly among blocks.
template <int kVectors, bool kIsPaired>
void multiply_panels(const Gemm& gemm, std::int64_t column) {
  constexpr std::array kByRows{
      multiply_blocks<1, kVectors, kIsPaired>, multiply_blocks<2, kVectors, kIsPaired>,
      multiply_blocks<3, kVectors, kIsPaired>, multiply_blocks<4, kVectors, kIsPaired>,
      multiply_blocks<5, kVectors, kIsPaired>, multiply_blocks<6, kVectors, kIsPaired>};
  constexpr std::int64_t kWidth = kVectors * kLanes;
  const std::int64_t blocks = divide_up(gemm.rows, kMostRows);
  const std::int64_t height = gemm.rows / blocks;
  const std::int64_t in_taller = gemm.rows % blocks * (height + 1);
  if (gemm.lookahead != nullptr && column + kWidth <= gemm.columns)
    pace(*gemm.lookahead, kMostRows * kWidth * gemm.left.run_words);
  for (; column + kWidth <= gemm.columns; column += kWidth) {
    if (in_taller > 0) kByRows[height](gemm, {0, in_taller}, column);
    kByRows[height - 1](gemm, {in_taller, gemm.rows}, column);
  }
  if constexpr (kWidth > 16) {
    if (column < gemm.columns) multiply_panels<kVectors / 2, kIsPaired>(gemm, column);
  }
}

// The widest panels that fit from `column` on, and then narrower ones.
template <int kVectors>
HWY_FLATTEN void multiply_nonzeros(const Gemm& gemm, std::int64_t column) {
  constexpr std::int64_t kWidth = kVectors * kLanes;
  const Nonzeros list = *gemm.nonzeros;
  const std::int64_t right_stride = gemm.right.stride;
  for (; column + kWidth <= gemm.columns; column += kWidth) {
    if (gemm.lookahead != nullptr) pace(*gemm.lookahead, kWidth * gemm.depth);
    const Word* right = gemm.right.first + column;
    for (std::int64_t row = 0, term = 0; row < gemm.rows; ++row) {
      if (gemm.lookahead != nullptr) fetch_some(*gemm.lookahead);
      Block<1, kVectors, false> block(gemm, row, column);
      for (const std::int64_t end = list.ends[row]; term < end; ++term)
        block.add(reinterpret_cast<const std::byte*>(list.values + term), 0,
                  right + (list.places[term] * right_stride));
      float* result = reinterpret_cast<float*>(gemm.result.first.data) + (row * gemm.result.stride) + column;
      block.for_sums(0, [&](Vector sum, std::int64_t at) HWY_ATTR { store(sum, result + at); });
    }
  }
  if constexpr (kWidth > 16) multiply_nonzeros<kVectors / 2>(gemm, column);
}

std::int64_t list_nonzeros_simd(const float* first, std::int64_t stride, std::int64_t rows,
                                std::int64_t depth, Nonzeros list) {
  const hn::RebindToSigned<FloatTag> integers;
  std::size_t count = 0;
  for (std::int64_t row = 0; row < rows; ++row, first += stride) {
    for (std::int64_t i = 0; i < depth; i += kLanes) {
      const auto is_kept = load(first + i) != splat(0);
      hn::CompressStore(hn::Iota(integers, static_cast<std::int32_t>(i)), hn::RebindMask(integers, is_kept),
                        integers, list.places + count);
      count += hn::CompressStore(load(first + i), is_kept, kFloats, list.values + count);
    }
    list.ends[row] = static_cast<std::int32_t>(count);
  }
  return static_cast<std::int64_t>(count);
}

bool multiplies_pairs_simd() { return HWY_NATIVE_DOT_BF16 != 0; }

void multiply_simd(Gemm gemm) {
  if (gemm.nonzeros != nullptr) return multiply_nonzeros<8>(gemm, 0);
  constexpr int kVectors = HWY_REGISTERS >= 32 ? 4 : 2;
  if (gemm.left.run_words == 0) {
    gemm.left.run_words = gemm.lookahead != nullptr ? kWordsBetweenFetches : gemm.depth;
    gemm.left.run_bytes = gemm.left.run_words * gemm.left.depth_bytes;
  }
  if (gemm.operands == graph::DType::f32) return multiply_panels<kVectors, false>(gemm, 0);
  multiply_panels<kVectors, true>(gemm, 0);
}

void pack_rows_simd(Reals block, std::int64_t stride, std::int64_t rows, std::int64_t columns, Word* to) {
  const hn::RebindToUnsigned<FloatTag> words;
  for (std::int64_t row = 0; row < rows; row += block.is_bf16() ? 2 : 1, to += columns) {
    const std::byte* from = (block + (row * stride)).data;
    if (!block.is_bf16()) {
      for (std::int64_t i = 0; i < columns; i += kLanes)
        store(load(reinterpret_cast<const float*>(from) + i), to + i);
      continue;
    }
    const auto bits = [&](std::int64_t i) HWY_ATTR {
      return hn::PromoteTo(words, load_raw(reinterpret_cast<const std::uint16_t*>(from) + i, Whole{}));
    };
    for (std::int64_t i = 0; i < columns; i += kLanes)
      store(hn::BitCast(kFloats, row + 1 < rows ? bits(i) | hn::ShiftLeft<16>(bits(stride + i)) : bits(i)),
            to + i);
  }
}

void pack_transposed_simd(const Word* block, std::int64_t stride, std::int64_t rows, std::int64_t columns,
                          Gemm::Matrix<Word*> to) {
  for (std::int64_t row = 0; row < rows; row += kLanes) {
    for (std::int64_t column = 0; column < columns; column += 4)
      transpose_four([&](int i) { return block + ((row + i) * stride) + column; },
                     to.first + (column * to.stride) + row, to.stride);
  }
}

}  // namespace
}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainfare::backend::cpu::kernels {

HWY_EXPORT(multiply_simd);
void multiply(const Gemm& gemm) { HWY_DYNAMIC_DISPATCH(multiply_simd)(gemm); }

HWY_EXPORT(list_nonzeros_simd);
std::int64_t list_nonzeros(const float* first, std::int64_t stride, std::int64_t rows, std::int64_t depth,
                           Nonzeros list) {
  return HWY_DYNAMIC_DISPATCH(list_nonzeros_simd)(first, stride, rows, depth, list);
}

HWY_EXPORT(multiplies_pairs_simd);
bool multiplies_pairs() { return HWY_DYNAMIC_DISPATCH(multiplies_pairs_simd)(); }

HWY_EXPORT(pack_rows_simd);
void pack_rows(Reals block, std::int64_t stride, std::int64_t rows, std::int64_t columns, Word* to) {
  HWY_DYNAMIC_DISPATCH(pack_rows_simd)(block, stride, rows, columns, to);
}

HWY_EXPORT(pack_transposed_simd);
void pack_transposed(const Word* block, std::int64_t stride, std::int64_t rows, std::int64_t columns,
                     Gemm::Matrix<Word*> to) {
  HWY_DYNAMIC_DISPATCH(pack_transposed_simd)(block, stride, rows, columns, to);
}

}  // namespace trainfare::backend::cpu::kernels
#endif
