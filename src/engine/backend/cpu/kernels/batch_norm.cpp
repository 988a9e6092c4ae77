#include "engine/backend/cpu/kernels/batch_norm.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backend/cpu/kernels/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "engine/backend/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {
namespace {

void sum_about_simd(Reals source, const float* centre, Reals gradient, std::int64_t rows,
                    std::int64_t channels, float* sums) {
  constexpr std::int64_t kRowsAtOnce = 32;  // Summing in two stages keeps rounding small.
  std::fill_n(sums, 4 * channels, 0.0F);
  float* recent = sums + (2 * channels);
  with_types(
      [&](auto* x, auto* g) HWY_ATTR {
        // In the order of memory, which delivers twice as much that way as down the columns of a few rows.
        for (std::int64_t row = 0; row < rows; ++row) {
          for_vectors(channels, [&](auto i, auto n) HWY_ATTR {
            const Vector distance = load(x + (row * channels) + i, n) - load(centre + i, n);
            const Vector term = g != nullptr ? load(g + (row * channels) + i, n) : distance;
            store(load(recent + i, n) + term, recent + i, n);
            store(hn::MulAdd(term, distance, load(recent + channels + i, n)), recent + channels + i, n);
          });
          if ((row + 1) % kRowsAtOnce != 0 && row + 1 < rows) continue;
          for_vectors(2 * channels, [&](auto i, auto n) HWY_ATTR {
            store(load(sums + i, n) + load(recent + i, n), sums + i, n);
            store(splat(0), recent + i, n);
          });
        }
      },
      source, gradient);
}

void apply_affine_simd(const Affine affine, Reals source, Reals second, Rows result, std::int64_t rows,
                       std::int64_t channels) {
  with_types(
      [&](auto* x, auto* other, auto* y) HWY_ATTR {
        for (std::int64_t row = 0; row < rows * channels; row += channels, y += result.stride) {
          for_vectors(channels, [&](auto i, auto n) HWY_ATTR {
            Vector sum = hn::MulAdd(load(x + row + i, n) - load(affine.centre + i, n),
                                    load(affine.factor + i, n), load(affine.offset + i, n));
            if (other != nullptr)
              sum = hn::MulAdd(load(other + row + i, n), load(affine.other_factor + i, n), sum);
            store(affine.has_relu ? hn::ZeroIfNegative(sum) : sum, y + i, n);
          });
        }
      },
      source, second, result.first);
}

}  // namespace
}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainfare::backend::cpu::kernels {

HWY_EXPORT(sum_about_simd);
void sum_about(Reals x, const float* centre, Reals g, std::int64_t rows, std::int64_t channels, float* sums) {
  HWY_DYNAMIC_DISPATCH(sum_about_simd)(x, centre, g, rows, channels, sums);
}

HWY_EXPORT(apply_affine_simd);
void apply_affine(const Affine& affine, Reals x, Reals other, Rows y, std::int64_t rows,
                  std::int64_t channels) {
  HWY_DYNAMIC_DISPATCH(apply_affine_simd)(affine, x, other, y, rows, channels);
}

}  // namespace trainfare::backend::cpu::kernels
#endif
