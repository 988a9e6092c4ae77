#include "engine/backend/cpu/kernels/blocked_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backend/cpu/kernels/blocked_gemm.cpp"
#include <hwy/foreach_target.h>

#include "engine/backend/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {
namespace {

// The block of the result that stays in registers.
constexpr std::int64_t kRows = 6;
constexpr std::int64_t kVectors = HWY_REGISTERS >= 32 ? 4 : 2;
constexpr std::int64_t kColumns = kVectors * kLanes;
constexpr std::int64_t kPackedRowFloats =
    BlockedGemm::kDepthAtOnce + kLineFloats;  // In different cache sets.
constexpr std::int64_t kRowsAhead = 6;

void fetch(const float* first, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += kLineFloats) __builtin_prefetch(first + i, 0, 2);
}

// From a row-major matrix, panels of kWidth columns, each depth x kWidth and filled up with zeros.
template <std::int64_t kWidth>
void pack_panels(const Matrix& matrix, Range depth, Range columns, float* to) {
  for (std::int64_t k = 0; k < depth.size(); ++k) {
    const float* row = matrix.data + ((depth.begin + k) * matrix.stride) + columns.begin;
    if (k + kRowsAhead < depth.size()) fetch(row + (kRowsAhead * matrix.stride), columns.size());
    std::int64_t column = 0;
    for (; column + kWidth <= columns.size(); column += kWidth)
      std::memcpy(to + (column * depth.size()) + (k * kWidth), row + column, kWidth * sizeof(float));
    for (std::int64_t i = 0; column < columns.size() && i < kWidth; ++i)
      to[(column * depth.size()) + (k * kWidth) + i] = column + i < columns.size() ? row[column + i] : 0;
  }
}

// The same panels from a transposed matrix. Columns past the last repeat it, and are never stored.
void pack_transposed_panels(const Matrix& matrix, Range depth, Range columns, float* to) {
  for (std::int64_t column = 0; column < divide_up(columns.size(), kColumns) * kColumns; column += kLanes) {
    const auto line = [&](std::int64_t i) {
      return matrix.data + (std::min(columns.begin + column + i, columns.end - 1) * matrix.stride) +
             depth.begin;
    };
    std::array<const float*, kLanes> lines{};
    for (std::int64_t i = 0; i < kLanes; ++i) {
      lines[i] = line(i);
      fetch(line(kLanes + i), depth.size());
    }
    float* packed = to + (column / kColumns * kColumns * depth.size()) + (column % kColumns);
    std::int64_t k = 0;
    for (; k + 4 <= depth.size(); k += 4)
      transpose_four([&](int i) { return lines[i] + k; }, packed + (k * kColumns), kColumns);
    for (; k < depth.size(); ++k) {
      for (int i = 0; i < kLanes; ++i) packed[(k * kColumns) + i] = lines[i][k];
    }
  }
}

using Sums = std::array<std::array<Vector, kVectors>, kRows>;

template <class Body>
HWY_INLINE void for_block(const Body& body) {
  HWY_UNROLL(6) for (int i = 0; i < kRows; ++i) {
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) body(i, j);
  }
}

template <std::int64_t kRowStride, std::int64_t kDepthStride>
HWY_INLINE void multiply_block(const float* left, const float* right, std::int64_t depth, Sums& sums) {
  for_block([&](int i, int j) HWY_ATTR { sums[i][j] = splat(0); });
  HWY_UNROLL(4) for (std::int64_t k = 0; k < depth; ++k, left += kDepthStride, right += kColumns) {
    std::array<Vector, kVectors> row;
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) row[j] = load(right + (j * kLanes));
    for_block([&](int i, int j)
                  HWY_ATTR { sums[i][j] = hn::MulAdd(splat(left[i * kRowStride]), row[j], sums[i][j]); });
  }
}

// lanes(i, j) says how much of each vector lies inside the result.
template <class Lanes>
HWY_INLINE void put(const BlockedGemm& gemm, Sums& sums, std::int64_t row, std::int64_t column,
                    const Lanes& lanes) {
  const auto combine = [&](const Matrix& operand, const auto& how) HWY_ATTR {
    if (operand.data == nullptr) return;
    const float* first = operand.data + (row * operand.stride) + column;
    for_block([&](int i, int j) HWY_ATTR {
      sums[i][j] = how(sums[i][j], load(first + (i * operand.stride) + (j * kLanes), lanes(i, j)));
    });
  };
  const auto add = [](Vector sum, Vector term) HWY_ATTR { return sum + term; };
  combine(gemm.addend, add);
  combine(gemm.gate,
          [](Vector sum, Vector gate) HWY_ATTR { return hn::IfThenElseZero(gate > splat(0), sum); });
  combine(gemm.bypass, add);
  const std::int64_t stride = gemm.result_stride;
  float* first = gemm.result + (row * stride) + column;
  for_block([&](int i, int j)
                HWY_ATTR { store(sums[i][j], first + (i * stride) + (j * kLanes), lanes(i, j)); });
}

// Out of line and on a copy, so that whole blocks keep their sums in registers.
HWY_NOINLINE void put_edge(const BlockedGemm& gemm, Sums sums, Range rows, Range columns) {
  put(gemm, sums, rows.begin, columns.begin, [&](int i, int j) {
    return i < rows.size() ? std::clamp<std::int64_t>(columns.size() - (j * kLanes), 0, kLanes) : 0;
  });
}

HWY_INLINE void fetch_rows(const Matrix& matrix, std::int64_t row, std::int64_t column,
                           std::int64_t columns) {
  if (matrix.data == nullptr) return;
  HWY_UNROLL(6)
  for (int i = 0; i < kRows; ++i) fetch(matrix.data + ((row + i) * matrix.stride) + column, columns);
}

// Up to kRows rows of the tile. `gemm` ends as this part of the depth must.
template <bool kIsTransposed>
HWY_NOINLINE void multiply_rows(const BlockedGemm& gemm, Range rows, Range columns, Range depth,
                                const float* left, const float* right) {
  // The next rows arrive a little at a time, beside the arithmetic.
  const std::int64_t lines_a_panel =
      kIsTransposed ? 0 : divide_up(depth.size(), divide_up(columns.size(), kColumns) * kLineFloats);
  std::int64_t fetched = depth.begin;
  for (std::int64_t column = columns.begin; column < columns.end; column += kColumns) {
    for (std::int64_t line = 0; line < lines_a_panel; ++line, fetched += kLineFloats)
      fetch_rows(gemm.left, rows.end, fetched, 1);
    if (gemm.addend.data != gemm.result) fetch_rows(gemm.addend, rows.begin, column, kColumns);
    fetch_rows(gemm.gate, rows.begin, column, kColumns);
    fetch_rows(gemm.bypass, rows.begin, column, kColumns);
    fetch_rows({gemm.result, gemm.result_stride}, rows.begin, column, kColumns);

    Sums sums;
    multiply_block<kIsTransposed ? 1 : kPackedRowFloats, kIsTransposed ? kRows : 1>(left, right, depth.size(),
                                                                                    sums);
    right += kColumns * depth.size();
    if (rows.size() == kRows && column + kColumns <= columns.end) {
      put(gemm, sums, rows.begin, column, [](int, int) { return Whole{}; });
    } else {
      put_edge(gemm, sums, rows, {column, columns.end});
    }
  }
}

void multiply_part(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch) {
  float* right = scratch;
  float* left = scratch + (BlockedGemm::kDepthAtOnce * BlockedGemm::kMostColumns);
  (gemm.right.is_transposed ? pack_transposed_panels : pack_panels<kColumns>)(gemm.right, depth, columns,
                                                                              right);
  for (std::int64_t first = rows.begin; first < rows.end; first += kRows) {
    const Range own{first, std::min(rows.end, first + kRows)};
    const std::int64_t packed_earlier =
        gemm.left.is_transposed ? (first - rows.begin) % BlockedGemm::kRowsAtOnce : 0;
    if (!gemm.left.is_transposed) {
      for (std::int64_t i = 0; i < kRows; ++i)
        std::copy_n(gemm.left.data + (std::min(first + i, own.end - 1) * gemm.left.stride) + depth.begin,
                    depth.size(), left + (i * kPackedRowFloats));
    } else if (packed_earlier == 0) {
      pack_panels<kRows>(gemm.left, depth, {first, std::min(rows.end, first + BlockedGemm::kRowsAtOnce)},
                         left);
    }
    (gemm.left.is_transposed
         ? multiply_rows<true>
         : multiply_rows<false>)(gemm, own, columns, depth, left + (packed_earlier * depth.size()), right);
  }
}

void multiply_tile_simd(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch) {
  const std::int64_t parts = divide_up(depth.size(), BlockedGemm::kDepthAtOnce);
  for (std::int64_t part = 0; part < parts; ++part) {
    const Range own = share(depth.size(), part, parts);
    BlockedGemm step = gemm;
    if (part > 0) step.addend = {gemm.result, gemm.result_stride};
    if (part + 1 < parts) step.gate = step.bypass = {};
    multiply_part(step, rows, columns, {depth.begin + own.begin, depth.begin + own.end}, scratch);
  }
}

}  // namespace
}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainfare::backend::cpu::kernels {

void copy_patches(const graph::Geometry& at, const float* images, Range windows, float* patches) {
  const std::int64_t row_floats = at.size.columns * at.channels;
  float* to = patches + (windows.begin * at.size.rows * row_floats);
  for (std::int64_t window = windows.begin; window < windows.end; ++window) {
    const std::int64_t top =
        (window / at.output.columns % at.output.rows * at.stride.rows) - at.pad_before.rows;
    const std::int64_t left = (window % at.output.columns * at.stride.columns) - at.pad_before.columns;
    const Range columns{std::max<std::int64_t>(left, 0), std::min(left + at.size.columns, at.input.columns)};
    const float* image = images + (window / at.output.area() * at.input.area() * at.channels);
    for (std::int64_t row = top; row < top + at.size.rows; ++row, to += row_floats) {
      const bool is_inside = row >= 0 && row < at.input.rows;
      if (!is_inside || columns.size() < at.size.columns) std::fill_n(to, row_floats, 0.0F);
      if (is_inside)
        std::copy_n(image + (((row * at.input.columns) + columns.begin) * at.channels),
                    columns.size() * at.channels, to + ((columns.begin - left) * at.channels));
    }
  }
}

HWY_EXPORT(multiply_tile_simd);
void multiply_tile(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_tile_simd)(gemm, rows, columns, depth, scratch);
}

}  // namespace trainfare::backend::cpu::kernels
#endif
