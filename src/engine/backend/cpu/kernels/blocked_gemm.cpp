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
constexpr std::int64_t kLineFloats = 16;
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

// Where one block of the result goes.
struct Target {
  float* result;
  const float* addend;
  const float* gate;
  std::int64_t stride;
  std::int64_t rows;
  std::int64_t columns;

  template <class Lanes>
  HWY_INLINE void put(Vector sum, std::int64_t at, Lanes lanes) const {
    if (addend != nullptr) sum += load(addend + at, lanes);
    store(gate != nullptr ? hn::IfThenElseZero(load(gate + at, lanes) > splat(0), sum) : sum, result + at,
          lanes);
  }
};

template <std::int64_t kRowStride, std::int64_t kDepthStride>
HWY_NOINLINE void multiply_block(const float* left, const float* right, std::int64_t depth,
                                 const Target target) {
  for (std::int64_t i = 0; i < target.rows; ++i) {
    for (const float* part : {static_cast<const float*>(target.result), target.addend, target.gate}) {
      if (part != nullptr) fetch(part + (i * target.stride), kColumns);
    }
  }
  std::array<std::array<Vector, kVectors>, kRows> sums;
  HWY_UNROLL(6) for (int i = 0; i < kRows; ++i) {
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) sums[i][j] = splat(0);
  }
  HWY_UNROLL(4) for (std::int64_t k = 0; k < depth; ++k, left += kDepthStride, right += kColumns) {
    std::array<Vector, kVectors> row;
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) row[j] = load(right + (j * kLanes));
    HWY_UNROLL(6) for (int i = 0; i < kRows; ++i) {
      const Vector factor = splat(left[i * kRowStride]);
      HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, row[j], sums[i][j]);
    }
  }
  std::array<float, kRows * kColumns> block;
  HWY_UNROLL(6) for (int i = 0; i < kRows; ++i) {
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) store(sums[i][j], &block[(i * kColumns) + (j * kLanes)]);
  }
  for (std::int64_t i = 0; i < target.rows; ++i) {
    for_vectors(target.columns, [&](std::int64_t j, auto n) HWY_ATTR {
      target.put(load(&block[(i * kColumns) + j]), (i * target.stride) + j, n);
    });
  }
}

// Up to kRows rows of the tile. `gemm` has the addend and the gate of this part of the depth.
void multiply_rows(const BlockedGemm& gemm, Range rows, Range columns, Range depth, const float* left,
                   const float* right) {
  const bool fetches_next = !gemm.left.is_transposed;
  const std::int64_t panels = divide_up(columns.size(), kColumns);
  for (std::int64_t panel = 0; panel < panels; ++panel) {
    // The next rows arrive a little at a time, beside the arithmetic.
    for (std::int64_t row = kRows * panel / panels; fetches_next && row < kRows * (panel + 1) / panels; ++row)
      fetch(gemm.left.data + ((rows.end + row) * gemm.left.stride) + depth.begin, depth.size());
    const std::int64_t at = (rows.begin * gemm.result_stride) + columns.begin + (panel * kColumns);
    const auto moved = [&](const float* start) { return start != nullptr ? start + at : nullptr; };
    const Target target{gemm.result + at, moved(gemm.addend),
                        moved(gemm.gate), gemm.result_stride,
                        rows.size(),      std::min(kColumns, columns.size() - (panel * kColumns))};
    (gemm.left.is_transposed ? multiply_block<1, kRows>
                             : multiply_block<kPackedRowFloats, 1>)(left,
                                                                    right + (panel * kColumns * depth.size()),
                                                                    depth.size(), target);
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
    multiply_rows(gemm, own, columns, depth, left + (packed_earlier * depth.size()), right);
  }
}

void multiply_tile_simd(const BlockedGemm& gemm, Range rows, Range columns, Range depth, float* scratch) {
  const std::int64_t parts = divide_up(depth.size(), BlockedGemm::kDepthAtOnce);
  for (std::int64_t part = 0; part < parts; ++part) {
    const Range own = share(depth.size(), part, parts);
    BlockedGemm step = gemm;
    if (part > 0) step.addend = gemm.result;
    if (part + 1 < parts) step.gate = nullptr;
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
