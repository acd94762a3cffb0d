#include "kernels/simd/gate.h"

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

static_assert(CyclicOperand::kUnit % (kVectors * kWidth) == 0);

HWY_INLINE size_t after_block(size_t i, const CyclicOperand& operand) {
  return i + kVectors * kWidth == operand.period ? 0 : i + kVectors * kWidth;
}

template <bool kAdds = false, class Apply>
HWY_INLINE void map_pairs(float* out, const GateOperands& operands, size_t count,
                          const Apply& apply) {
  const D d;
  const float* const x = operands.x;
  const CyclicOperand y = operands.y;
  const CyclicOperand addend = operands.addend;
  size_t i = 0;
  size_t in_y = 0;
  size_t in_addend = 0;
  const auto result = [&](size_t ahead, const auto& read) TREADLE_INLINE {
    V value = apply(read(x + i + ahead), read(y.data + in_y + ahead));
    if constexpr (kAdds) value += read(addend.data + in_addend + ahead);
    return value;
  };
  for (; i + kVectors * kWidth <= count; i += kVectors * kWidth) {
    V results[kVectors];
    unroll<kVectors>([&](int v) TREADLE_INLINE {
      results[v] =
          result(v * kWidth, [&](const float* from) TREADLE_INLINE { return hn::LoadU(d, from); });
    });
    unroll<kVectors>([&](int v)
                         TREADLE_INLINE { hn::StoreU(results[v], d, out + i + v * kWidth); });
    in_y = after_block(in_y, y);
    in_addend = after_block(in_addend, addend);
  }
  size_t ahead = 0;
  for (; i + ahead + kWidth <= count; ahead += kWidth) {
    const auto read = [&](const float* from) TREADLE_INLINE { return hn::LoadU(d, from); };
    hn::StoreU(result(ahead, read), d, out + i + ahead);
  }
  if (const size_t lanes = count - i - ahead; lanes > 0) {
    const auto read = [&](const float* from) TREADLE_INLINE { return load_first(d, from, lanes); };
    store_first(result(ahead, read), d, out + i + ahead, lanes);
  }
}

template <V (*kFunction)(D, V), bool kAdds>
void plain_gate(float* out, const GateOperands& operands, size_t count) {
  map_pairs<kAdds>(out, operands, count,
                   [](V x, V y) TREADLE_INLINE { return y * kFunction(D(), x); });
}

template <V (*kFunction)(D, V)>
void gate(float* out, const GateOperands& operands, size_t count) {
  const D d;
  const float x_scale = operands.x_scale;
  const float y_scale = operands.y_scale;
  const float offset = operands.offset;
  if (x_scale == 1 && y_scale == 1 && offset == 0 && std::signbit(offset)) {
    return plain_gate<kFunction, false>(out, operands, count);
  }
  map_pairs(out, operands, count, [&](V x, V y) TREADLE_INLINE {
    return (y * hn::Set(d, y_scale)) * (kFunction(d, x * hn::Set(d, x_scale)) + hn::Set(d, offset));
  });
}

template <bool kDivides>
void hard_swish(float* out, const GateOperands& operands, size_t count) {
  const D d;
  const V offset = hn::Set(d, operands.offset);
  const V scale = hn::Set(d, operands.x_scale);
  map_pairs(out, operands, count, [&](V x, V y) TREADLE_INLINE {
    const V ramp = at_least(at_most(x + offset, hn::Set(d, 6)), hn::Zero(d));
    return y * (kDivides ? ramp / scale : ramp * scale);
  });
}

}  // namespace

GateLoop hard_swish_for(Elementwise scaling) {
  return scaling == Elementwise::kDiv ? hard_swish<true> : hard_swish<false>;
}

void prelu(float* out, const GateOperands& operands, size_t count) {
  map_pairs(out, operands, count, [](V x, V y) TREADLE_INLINE {
    return at_least(x, hn::Zero(D())) + y * at_least(hn::Neg(x), hn::Zero(D()));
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

GateLoop adding_gate_for(Elementwise function) {
  switch (function) {
    case Elementwise::kSigmoid: return plain_gate<sigmoid<D>, true>;
    case Elementwise::kTanh: return plain_gate<tanh<D>, true>;
    default: return nullptr;
  }
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

GateLoop find_gate(Elementwise function) { return TREADLE_FOR_ACTIVE_ISA(gate_for)(function); }

GateLoop find_adding_gate(Elementwise function) {
  return TREADLE_FOR_ACTIVE_ISA(adding_gate_for)(function);
}

GateLoop find_prelu() { return TREADLE_FOR_ACTIVE_ISA(prelu); }

GateLoop find_hard_swish(Elementwise scaling) {
  return TREADLE_FOR_ACTIVE_ISA(hard_swish_for)(scaling);
}

}  // namespace treadle::simd
#endif
