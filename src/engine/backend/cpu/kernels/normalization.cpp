#include "engine/backend/cpu/kernels/normalization.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backend/cpu/kernels/normalization.cpp"
#include <hwy/foreach_target.h>

#include "engine/backend/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {
namespace {

// The processor's estimate and one Newton step: nearly all of fp32's bits, far faster than a root and a
// division.
HWY_INLINE Vector reciprocal_root(Vector x) {
  const Vector estimate = hn::ApproximateReciprocalSqrt(x);
  return estimate * hn::NegMulAdd(x * estimate, estimate * splat(0.5F), splat(1.5F));
}

HWY_INLINE Vector window_sum(const float* centre, auto radius) {
  Vector sum = load(centre);
  for (std::int64_t offset = 1; offset <= radius; ++offset)
    sum += load(centre - offset) + load(centre + offset);
  return sum;
}

// Calls body(radius). A loop over a few terms costs more than they do, so the usual radius is a constant.
template <class Body>
HWY_INLINE void with_radius(const Normalization& how, const Body& body) {
  constexpr std::integral_constant<std::int64_t, 4> kUsual;
  how.radius == kUsual ? body(kUsual) : body(how.radius);
}

// With base = 1 + alpha * (a window's sum of squares).
struct Powers {
  Vector inverse;  // base^-1
  Vector scale;    // base^-0.75
};

HWY_INLINE Powers powers_at(const float* squares, auto radius, Vector alpha) {
  const Vector root = reciprocal_root(hn::MulAdd(window_sum(squares, radius), alpha, splat(1)));
  return {root * root, root * root * reciprocal_root(root)};
}

// Calls each pass(index in the tensors, index in a stage, lanes) over a block of pixels, block after block.
template <class... Passes>
HWY_INLINE void in_blocks(const Normalization& how, std::int64_t pixels, const Passes&... passes) {
  for (std::int64_t first = 0; first < pixels; first += Normalization::kBlockPixels) {
    const auto over_block = [&](const auto& pass) HWY_ATTR {
      for (std::int64_t pixel = first; pixel < std::min(pixels, first + Normalization::kBlockPixels);
           ++pixel) {
        const std::int64_t row = how.margin() + ((pixel - first) * how.row_floats());
        for_vectors(how.channels,
                    [&](auto i, auto n) HWY_ATTR { pass((pixel * how.channels) + i, row + i, n); });
      }
    };
    (over_block(passes), ...);
  }
}

template <class T>
HWY_INLINE auto stage_squares(const T* x, float* squares) {
  return [=](std::int64_t i, std::int64_t staged, auto n)
             HWY_ATTR { store(load(x + i, n) * load(x + i, n), squares + staged); };
}

template <class T>
HWY_FLATTEN void normalize_pixels(const Normalization how, auto radius, const T* x, T* y, std::int64_t pixels,
                                  float* squares) {
  const Vector alpha = splat(how.alpha);
  in_blocks(how, pixels, stage_squares(x, squares), [=](auto i, auto staged, auto n) HWY_ATTR {
    store(load(x + i, n) * powers_at(squares + staged, radius, alpha).scale, y + i, n);
  });
}

// dx[c] = g[c] base[c]^-0.75 - 1.5 alpha x[c] * (the window's sum of g x base^-1.75)
template <class T>
HWY_FLATTEN void take_pixels_gradient(const Normalization how, auto radius, const T* x, const T* g, T* dx,
                                      std::int64_t pixels, float* scratch) {
  float* squares = scratch;
  float* direct = squares + how.stage_floats();
  float* shared = direct + how.stage_floats();
  const Vector alpha = splat(how.alpha);
  const auto stage_terms = [=](auto i, auto staged, auto n) HWY_ATTR {
    const Powers powers = powers_at(squares + staged, radius, alpha);
    const Vector scaled = load(g + i, n) * powers.scale;
    store(scaled, direct + staged);
    store(scaled * load(x + i, n) * powers.inverse, shared + staged);
  };
  const auto combine = [=](auto i, auto staged, auto n) HWY_ATTR {
    const Vector value = load(x + i, n);
    const Vector derivative = hn::NegMulAdd(value * (splat(1.5F) * alpha),
                                            window_sum(shared + staged, radius), load(direct + staged));
    store(how.follows_relu ? hn::IfThenElseZero(value > splat(0), derivative) : derivative, dx + i, n);
  };
  in_blocks(how, pixels, stage_squares(x, squares), stage_terms, combine);
}

void normalize_simd(const Normalization& how, Reals source, Reals result, std::int64_t pixels,
                    float* scratch) {
  with_radius(how, [&](auto radius) HWY_ATTR {
    with_types([&](auto* x, auto* y) HWY_ATTR { normalize_pixels(how, radius, x, y, pixels, scratch); },
               source, result);
  });
}

void normalize_gradient_simd(const Normalization& how, Reals source, Reals gradient, Reals result,
                             std::int64_t pixels, float* scratch) {
  with_radius(how, [&](auto radius) HWY_ATTR {
    with_types([&](auto* x, auto* g, auto* dx)
                   HWY_ATTR { take_pixels_gradient(how, radius, x, g, dx, pixels, scratch); },
               source, gradient, result);
  });
}

}  // namespace
}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainfare::backend::cpu::kernels {

HWY_EXPORT(normalize_simd);
void normalize(const Normalization& how, Reals x, Reals y, std::int64_t pixels, float* scratch) {
  HWY_DYNAMIC_DISPATCH(normalize_simd)(how, x, y, pixels, scratch);
}

HWY_EXPORT(normalize_gradient_simd);
void normalize_gradient(const Normalization& how, Reals x, Reals g, Reals result, std::int64_t pixels,
                        float* scratch) {
  HWY_DYNAMIC_DISPATCH(normalize_gradient_simd)(how, x, g, result, pixels, scratch);
}

}  // namespace trainfare::backend::cpu::kernels
#endif
