// Vectors of fp32 that load from and store to either precision. Highway includes a kernel's source file once
// for each instruction set, and this header with it: hence the toggling guard.

#if defined(TRAINFARE_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINFARE_SIMD_INL_H
#undef TRAINFARE_SIMD_INL_H
#else
#define TRAINFARE_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "engine/backend/cpu/kernels/reals.h"

HWY_BEFORE_NAMESPACE();
namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Bf16 = hwy::bfloat16_t;

inline constexpr hn::CappedTag<float, 16> kFloats;
using FloatTag = std::remove_const_t<decltype(kFloats)>;
using Vector = hn::Vec<FloatTag>;
inline constexpr hn::Repartition<double, FloatTag> kFloatPairs;
inline constexpr std::int64_t kLanes = hn::MaxLanes(kFloats);

// In place of a count of lanes: all of them, known at compile time.
struct Whole {};

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }

// `lanes` elements of type T, without conversion.
template <class T, class Lanes>
HWY_INLINE auto load_raw(const T* from, [[maybe_unused]] Lanes lanes) {
  const hn::Rebind<T, FloatTag> tag;
  if constexpr (std::is_same_v<Lanes, Whole>) {
    return hn::LoadU(tag, from);
  } else {
    return hn::LoadN(tag, from, static_cast<std::size_t>(lanes));
  }
}

template <class T, class Lanes>
HWY_INLINE void store_raw(hn::Vec<hn::Rebind<T, FloatTag>> vector, T* to, [[maybe_unused]] Lanes lanes) {
  const hn::Rebind<T, FloatTag> tag;
  if constexpr (std::is_same_v<Lanes, Whole>) {
    hn::StoreU(vector, tag, to);
  } else {
    hn::StoreN(vector, tag, to, static_cast<std::size_t>(lanes));
  }
}

// Floats, bf16 or bytes, as floats. Lanes past the count are zero.
template <class T, class Lanes = Whole>
HWY_INLINE Vector load(const T* from, Lanes lanes = {}) {
  if constexpr (std::is_same_v<T, float>) {
    return load_raw(from, lanes);
  } else if constexpr (std::is_same_v<T, Bf16>) {
    return hn::PromoteTo(kFloats, load_raw(from, lanes));
  } else {
    return hn::ConvertTo(kFloats, hn::PromoteTo(hn::RebindToSigned<FloatTag>(), load_raw(from, lanes)));
  }
}

template <class T, class Lanes = Whole>
HWY_INLINE void store(Vector vector, T* to, Lanes lanes = {}) {
  const hn::Rebind<T, FloatTag> tag;
  if constexpr (std::is_same_v<T, float>) {
    store_raw(vector, to, lanes);
  } else if constexpr (std::is_same_v<T, Bf16>) {
    store_raw(hn::DemoteTo(tag, vector), to, lanes);
  } else {
    store_raw(hn::DemoteTo(tag, hn::ConvertInRangeTo(hn::RebindToSigned<FloatTag>(), vector)), to, lanes);
  }
}

// Adds what lies at `index` of an operand that may be null.
template <class T, class Lanes = Whole>
HWY_INLINE Vector plus(Vector sum, const T* addend, std::int64_t index, Lanes lanes = {}) {
  return addend != nullptr ? sum + load(addend + index, lanes) : sum;
}

// Calls body(index, lanes) for each whole vector of [0, count), and then for what is left.
template <class Body>
HWY_INLINE void for_vectors(std::int64_t count, const Body& body) {
  std::int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) body(index, Whole{});
  if (index < count) body(index, count - index);
}

// The same, but body<vectors>(index, lanes) takes several whole vectors at once where it can.
template <class Body>
HWY_INLINE void for_groups(std::int64_t count, const Body& body) {
  std::int64_t index = 0;
  for (; index + (4 * kLanes) <= count; index += 4 * kLanes) body.template operator()<4>(index, Whole{});
  for (; index + (2 * kLanes) <= count; index += 2 * kLanes) body.template operator()<2>(index, Whole{});
  for (; index < count; index += kLanes) body.template operator()<1>(index, std::min(kLanes, count - index));
}

// Four floats from each of line(0), line(4), line(8) and so on, as far as the vector goes.
template <class Tag, class Line>
HWY_INLINE hn::Vec<Tag> load_fours(Tag tag, const Line& line, int first) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, line(first));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_fours(half, line, first + static_cast<int>(hn::MaxLanes(half))),
                       load_fours(half, line, first));
  }
}

// Writes the transpose of the four floats at each of line(0) to line(kLanes - 1).
template <class Line>
HWY_INLINE void transpose_four(const Line& line, float* to, std::int64_t stride) {
  const std::array rows{load_fours(kFloats, line, 0), load_fours(kFloats, line, 1),
                        load_fours(kFloats, line, 2), load_fours(kFloats, line, 3)};
  const auto put = [&](float* at, Vector first_two, Vector last_two) HWY_ATTR {
    const auto a = hn::BitCast(kFloatPairs, first_two);
    const auto b = hn::BitCast(kFloatPairs, last_two);
    store(hn::BitCast(kFloats, hn::InterleaveLower(kFloatPairs, a, b)), at);
    store(hn::BitCast(kFloats, hn::InterleaveUpper(kFloatPairs, a, b)), at + stride);
  };
  put(to, hn::InterleaveLower(kFloats, rows[0], rows[1]), hn::InterleaveLower(kFloats, rows[2], rows[3]));
  put(to + (2 * stride), hn::InterleaveUpper(kFloats, rows[0], rows[1]),
      hn::InterleaveUpper(kFloats, rows[2], rows[3]));
}

// Calls body with typed pointers in place of the arrays, which share one precision.
template <class Body, class... Rest>
HWY_INLINE void with_types(const Body& body, Reals first, Rest... rest) {
  if (first.is_bf16()) {
    body(reinterpret_cast<Bf16*>(first.data), reinterpret_cast<Bf16*>(rest.data)...);
  } else {
    body(reinterpret_cast<float*>(first.data), reinterpret_cast<float*>(rest.data)...);
  }
}

}  // namespace trainfare::backend::cpu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
