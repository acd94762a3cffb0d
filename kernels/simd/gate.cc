#include "kernels/simd/gate.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/gate.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr size_t kWidth = kLanes<float>;

// An activation is a long chain of dependent instructions, which several vectors at once hide.
constexpr int kVectors = 4;

template <class Apply>
HWY_INLINE void map_pairs(float* out, const float* x, const float* y, size_t count,
                          const Apply& apply) {
  const D d;
  size_t i = 0;
  for (; i + kVectors * kWidth <= count; i += kVectors * kWidth) {
    V results[kVectors];
    unroll<kVectors>([&](int v) TREADLE_INLINE {
      results[v] = apply(hn::LoadU(d, x + i + v * kWidth), hn::LoadU(d, y + i + v * kWidth));
    });
    unroll<kVectors>([&](int v)
                         TREADLE_INLINE { hn::StoreU(results[v], d, out + i + v * kWidth); });
  }
  for (; i < count; i += kWidth) {
    const size_t lanes = std::min(kWidth, count - i);
    store_first(apply(load_first(d, x + i, lanes), load_first(d, y + i, lanes)), d, out + i, lanes);
  }
}

template <V (*kFunction)(D, V), bool kIsPlain>
void gate_of_kind(float* out, const float* x, const float* y, GateConstants constants,
                  size_t count) {
  const D d;
  map_pairs(out, x, y, count, [&](V from_x, V from_y) TREADLE_INLINE {
    if (kIsPlain) return from_y * kFunction(d, from_x);
    return (from_y * hn::Set(d, constants.y_scale)) *
           (kFunction(d, from_x * hn::Set(d, constants.x_scale)) + hn::Set(d, constants.offset));
  });
}

template <V (*kFunction)(D, V)>
void gate(float* out, const float* x, const float* y, GateConstants constants, size_t count) {
  const auto [x_scale, y_scale, offset] = constants;
  const bool is_plain = x_scale == 1 && y_scale == 1 && offset == 0 && std::signbit(offset);
  (is_plain ? gate_of_kind<kFunction, true> : gate_of_kind<kFunction, false>)(out, x, y, constants,
                                                                              count);
}

template <bool kDivides>
void hard_swish(float* out, const float* x, const float* y, GateConstants constants, size_t count) {
  const D d;
  map_pairs(out, x, y, count, [&](V from_x, V from_y) TREADLE_INLINE {
    const V ramp =
        at_least(at_most(from_x + hn::Set(d, constants.offset), hn::Set(d, 6)), hn::Zero(d));
    const V scale = hn::Set(d, constants.x_scale);
    return from_y * (kDivides ? ramp / scale : ramp * scale);
  });
}

}  // namespace

GateLoop hard_swish_for(Elementwise scaling) {
  return scaling == Elementwise::kDiv ? hard_swish<true> : hard_swish<false>;
}

void prelu(float* out, const float* x, const float* y, GateConstants /*constants*/, size_t count) {
  map_pairs(out, x, y, count, [](V from_x, V from_y) TREADLE_INLINE {
    return at_least(from_x, hn::Zero(D())) + from_y * at_least(hn::Neg(from_x), hn::Zero(D()));
  });
}

GateLoop gate_for(Elementwise function) {
  switch (function) {
    case Elementwise::kSigmoid: return gate<sigmoid<D>>;
    case Elementwise::kTanh: return gate<tanh<D>>;
    case Elementwise::kErf: return gate<erf<D>>;
    case Elementwise::kErfc: return gate<erfc<D>>;
    default: return nullptr;
  }
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

GateLoop find_gate(Elementwise function) { return TREADLE_FOR_ACTIVE_ISA(gate_for)(function); }

GateLoop find_prelu() { return TREADLE_FOR_ACTIVE_ISA(prelu); }

GateLoop find_hard_swish(Elementwise scaling) {
  return TREADLE_FOR_ACTIVE_ISA(hard_swish_for)(scaling);
}

}  // namespace treadle::simd
#endif
