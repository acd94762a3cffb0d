// What every micro-kernel needs beyond Highway 1.0: tails, unrolling, and bounds that keep NaN.
// Like all -inl.h files, it is compiled once per instruction set.
#if defined(TREADLE_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TREADLE_SIMD_VECTOR_INL_H
#undef TREADLE_SIMD_VECTOR_INL_H
#else
#define TREADLE_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/simd/accuracy.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// No target that we build has vectors of unknown length.
template <class T>
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(hn::ScalableTag<T>()));

inline constexpr int kRegisters = HWY_ARCH_X86 && HWY_TARGET != HWY_AVX3 ? 16 : 32;

// Marks a lambda that touches vectors. Without it the lambda is compiled for the baseline.
#undef TREADLE_INLINE
#define TREADLE_INLINE HWY_ATTR __attribute__((always_inline))

template <class Body, int... kIndex>
HWY_INLINE void unroll(const Body& body, std::integer_sequence<int, kIndex...> /*indices*/) {
  (body(kIndex), ...);
}

// body(0) to body(kCount - 1), in line, so that an array indexed by them can stay in registers.
template <int kCount, class Body>
HWY_INLINE void unroll(const Body& body) {
  unroll(body, std::make_integer_sequence<int, kCount>());
}

// Keeps the compiler from loading a vector again for each instruction that reads it.
template <class V>
HWY_INLINE V in_register(V v) {
#if HWY_ARCH_X86
  asm("" : "+v"(v.raw));
#endif
  return v;
}

// The first `count` lanes, at most all, and zeros. No byte past them is touched.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, const hn::TFromD<D>* from, size_t count) {
  using T = hn::TFromD<D>;
  if constexpr (HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_AVX2 && sizeof(T) >= 4)) {
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  } else {
    if (count == hn::Lanes(d)) return hn::LoadU(d, from);
    HWY_ALIGN T lanes[hn::MaxLanes(D())] = {};
    for (size_t i = 0; i < hn::MaxLanes(D()); ++i) {
      if (i < count) lanes[i] = from[i];
    }
    return hn::Load(d, lanes);
  }
}

// from[0] in the even lanes, and from[1] in the odd ones.
template <class D>
HWY_INLINE hn::Vec<D> load_pairs(D d, const float* from) {
  double both = 0;
  std::memcpy(&both, from, sizeof(both));
  return hn::BitCast(d, hn::Set(hn::Repartition<double, D>(), both));
}

// Stores fewer lanes than all, as at most one half, one quarter and so on.
template <class D>
HWY_INLINE void store_by_halves(hn::Vec<D> v, D /*d*/, hn::TFromD<D>* to, size_t count) {
  if constexpr (constexpr size_t kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
    const hn::Half<D> half;
    auto rest = hn::LowerHalf(half, v);
    if ((count & kHalf) != 0) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, v);
      to += kHalf;
    }
    store_by_halves(rest, half, to, count);
  }
}

template <class D>
HWY_INLINE void store_first(hn::Vec<D> v, D d, hn::TFromD<D>* to, size_t count) {
  if constexpr (HWY_TARGET == HWY_AVX3) {
    hn::BlendedStore(v, hn::FirstN(d, count), d, to);
  } else {  // AVX2 has a masked store too, but AMD's takes some 40 micro-ops
    if (count == hn::Lanes(d)) return hn::StoreU(v, d, to);
    store_by_halves(v, d, to, count);
  }
}

// Adds halves until kCount lanes are left.
template <size_t kCount, class D>
HWY_INLINE auto sum_halves(D /*d*/, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(D()) == kCount) {
    return v;
  } else {
    const hn::Half<D> half;
    return sum_halves<kCount>(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

// Highway's own sum has an order that varies with its version.
template <class D>
HWY_INLINE hn::TFromD<D> sum_lanes(D d, hn::Vec<D> v) {
  return hn::GetLane(sum_halves<1>(d, v));
}

// max(v, bound) and min(v, bound), but NaN where v is. x86 returns its second operand for NaN.
template <class V>
HWY_INLINE V at_least(V v, V bound) {
  return HWY_ARCH_X86 ? hn::Max(bound, v) : hn::IfThenElse(hn::Lt(v, bound), bound, v);
}

template <class V>
HWY_INLINE V at_most(V v, V bound) {
  return HWY_ARCH_X86 ? hn::Min(bound, v) : hn::IfThenElse(hn::Gt(v, bound), bound, v);
}

// The same, but NaN where either is.
template <class V>
HWY_INLINE V maximum(V x, V y) {
  return hn::IfThenElse(y == y, at_least(x, y), y);  // NOLINT(misc-redundant-expression)
}

template <class V>
HWY_INLINE V minimum(V x, V y) {
  return hn::IfThenElse(y == y, at_most(x, y), y);  // NOLINT(misc-redundant-expression)
}

// a * b + c, fused for floats where the CPU can, and wrapping for integers.
template <class V>
HWY_INLINE V mul_add(V a, V b, V c) {
  if constexpr (std::is_floating_point_v<hn::TFromV<V>>) {
    return hn::MulAdd(a, b, c);
  } else {
    return hn::Add(hn::Mul(a, b), c);
  }
}

#if HWY_TARGET == HWY_AVX3
// These two need multiplies_bfloat16(). Highway 1.0 has no target with their instructions, and the
// assembler needs none. A lane holds two values in bfloat16.
template <class V>
HWY_INLINE V add_bfloat16_products(V left, V right, V sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
  return sum;
}

// The values of `lower`, and then those of `upper`.
template <class V>
HWY_INLINE V round_to_bfloat16(V lower, V upper) {
  V both;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both.raw) : "v"(lower.raw), "v"(upper.raw));
  return both;
}
#endif

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
