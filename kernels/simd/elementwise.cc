#include "kernels/simd/elementwise.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/elementwise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd/dispatch.h"
#include "kernels/simd/math-inl.h"
#include "kernels/simd/vector-inl.h"
#include "kernels/work/elementwise.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using enum Elementwise;

using Floats = hn::ScalableTag<float>;
using HalfFloats = hn::Half<Floats>;
using Ints = hn::ScalableTag<int32_t>;
using Bytes = hn::ScalableTag<uint8_t>;
using Bool = uint8_t;

// The Loop of F, which takes D's tag and a vector of each of In, and gives a vector of Out. All of
// them have as many lanes as D. It takes kVectors at once.
template <int kVectors, class F, class D, class Out, class... In>
class Lanewise {
 public:
  static void loop(void* out, const void* a, const void* b, const void* c, size_t count) {
    const void* const operands[] = {a, b, c};
    run(static_cast<Out*>(out), operands, count, std::index_sequence_for<In...>());
  }

 private:
  template <size_t... kIndex>
  static HWY_INLINE void run(Out* out, const void* const* operands, size_t count,
                             std::index_sequence<kIndex...> /*indices*/) {
    run(out, count, static_cast<const In*>(operands[kIndex])...);
  }

  static HWY_INLINE void run(Out* out, size_t count, const In*... in) {
    constexpr size_t kWidth = hn::MaxLanes(D());
    const hn::Rebind<Out, D> to;
    size_t i = 0;
    for (; kVectors > 1 && i + kVectors * kWidth <= count; i += kVectors * kWidth) {
      hn::Vec<decltype(to)> results[kVectors];
      unroll<kVectors>([&](int v) TREADLE_INLINE {
        results[v] = F()(D(), hn::LoadU(hn::Rebind<In, D>(), in + i + v * kWidth)...);
      });
      unroll<kVectors>([&](int v)
                           TREADLE_INLINE { hn::StoreU(results[v], to, out + i + v * kWidth); });
    }
    for (; i + kWidth <= count; i += kWidth) {
      hn::StoreU(F()(D(), hn::LoadU(hn::Rebind<In, D>(), in + i)...), to, out + i);
    }
    if (const size_t rest = count - i; rest != 0) {
      store_first(F()(D(), load_first(hn::Rebind<In, D>(), in + i, rest)...), to, out + i, rest);
    }
  }
};

template <class D, class Out, class... In, class F>
constexpr Loop loop_of(F /*function*/) {
  return &Lanewise<1, F, D, Out, In...>::loop;
}

template <class D, class F>
constexpr Loop unary(F function) {
  return loop_of<D, hn::TFromD<D>, hn::TFromD<D>>(function);
}

// For a long chain of dependent instructions, which several vectors at once hide.
template <class F>
constexpr Loop interleaved(F /*function*/) {
  return &Lanewise<4, F, Floats, float, float>::loop;
}

template <class D, class F>
constexpr Loop binary(F function) {
  return loop_of<D, hn::TFromD<D>, hn::TFromD<D>, hn::TFromD<D>>(function);
}

// The low bits of 32-bit lanes.
template <class Narrow, class D>
HWY_INLINE auto narrow(D /*d*/, hn::Vec<D> v) {
  return hn::TruncateTo(hn::Rebind<Narrow, D>(), hn::BitCast(hn::RebindToUnsigned<D>(), v));
}

// An F that gives a mask, as one that gives bools.
template <class F>
struct AsBools {
  template <class D, class... V>
  HWY_INLINE auto operator()(D d, V... operands) const {
    const hn::RebindToSigned<D> di;
    return narrow<Bool>(
        di, hn::IfThenElseZero(hn::RebindMask(di, F()(d, operands...)), hn::Set(di, 1)));
  }
};

template <class D, class F>
constexpr Loop test(F /*function*/) {
  return loop_of<D, Bool, hn::TFromD<D>>(AsBools<F>());
}

template <class D, class F>
constexpr Loop comparison(F /*function*/) {
  return loop_of<D, Bool, hn::TFromD<D>, hn::TFromD<D>>(AsBools<F>());
}

template <class D, class V>
HWY_INLINE auto is_true(D d, V bools) {
  const hn::RebindToSigned<D> di;
  return hn::RebindMask(d, hn::PromoteTo(di, bools) > hn::Zero(di));
}

// Out of range, it is the lowest int32 on every CPU, as in TensorFlow on x86.
HWY_INLINE hn::Vec<Ints> to_int32(hn::Vec<Floats> x) {
  const Floats d;
  const auto limit = hn::Set(d, 0x1p31f);
  return hn::ConvertTo(Ints(), hn::IfThenElse(hn::Abs(x) < limit, x, hn::Neg(limit)));
}

// A function of the lanes' tag d and of x, or of x and y. A lambda needs all this to hold vectors.
#define OF_X(...) []([[maybe_unused]] auto d, auto x) TREADLE_INLINE { return __VA_ARGS__; }
#define OF_XY(...) \
  []([[maybe_unused]] auto d, auto x, auto y) TREADLE_INLINE { return __VA_ARGS__; }

// What reads the same for float32 and int32.
template <class D>
Loop number_loop(Elementwise function) {
  using T = hn::TFromD<D>;
  switch (function) {
    case kAbs: return unary<D>(OF_X(hn::Abs(x)));
    case kNeg: return unary<D>(OF_X(hn::Neg(x)));
    case kSquare: return unary<D>(OF_X(x * x));
    case kRelu: return unary<D>(OF_X(at_least(x, hn::Zero(d))));
    case kRelu6: return unary<D>(OF_X(at_least(at_most(x, hn::Set(d, 6)), hn::Zero(d))));
    case kAdd: return binary<D>(OF_XY(x + y));
    case kSub: return binary<D>(OF_XY(x - y));
    case kMul: return binary<D>(OF_XY(x * y));
    case kSquaredDifference: return binary<D>(OF_XY((x - y) * (x - y)));
    case kMaximum: return binary<D>(OF_XY(maximum(x, y)));
    case kMinimum: return binary<D>(OF_XY(minimum(x, y)));
    case kEqual: return comparison<D>(OF_XY(x == y));
    case kNotEqual: return comparison<D>(OF_XY(hn::Not(x == y)));
    case kLess: return comparison<D>(OF_XY(x < y));
    case kLessEqual: return comparison<D>(OF_XY(hn::Or(x < y, x == y)));
    case kClip:
      return loop_of<D, T, T, T, T>([](D, auto x, auto low, auto high)
                                        TREADLE_INLINE { return at_least(at_most(x, high), low); });
    case kSelect:
      return loop_of<D, T, Bool, T, T>([](D d, auto condition, auto x, auto y) TREADLE_INLINE {
        return hn::IfThenElse(is_true(d, condition), x, y);
      });
    default: return nullptr;
  }
}

// C's pow() takes -0 and -infinity as their sizes, where a square root would not.
HWY_INLINE hn::Vec<Floats> half_power(hn::Vec<Floats> x) {
  const Floats d;
  return hn::Abs(hn::Sqrt(hn::IfThenElse(x == hn::Set(d, -kInfinity), hn::Neg(x), x)));
}

// Nearly every graph raises a whole tensor to one of these, which takes a tenth of the time.
Loop power_loop(float exponent) {
  using D = Floats;
  if (exponent == 1) return unary<D>(OF_X(x));
  if (exponent == 2) return unary<D>(OF_X(x * x));
  if (exponent == 3) return unary<D>(OF_X(x * x * x));
  if (exponent == 4) return unary<D>(OF_X((x * x) * (x * x)));
  if (exponent == -1) return unary<D>(OF_X(hn::Set(d, 1) / x));
  if (exponent == 0.5F) return unary<D>(OF_X(half_power(x)));
  if (exponent == -0.5F) return unary<D>(OF_X(hn::Set(d, 1) / half_power(x)));
  return nullptr;
}

void power(void* out, const void* x, const void* y, const void* /*unused*/, size_t count) {
  if (count == 0) return;
  const auto* exponents = static_cast<const float*>(y);
  Loop loop = power_loop(exponents[0]);
  if (loop == nullptr || std::memcmp(exponents, exponents + 1, (count - 1) * sizeof(float)) != 0) {
    loop = binary<HalfFloats>(OF_XY(pow(d, x, y)));
  }
  loop(out, x, y, nullptr, count);
}

Loop float_loop(Elementwise function) {
  using D = Floats;
  switch (function) {
    case kSign:
      return unary<D>(OF_X(hn::IfThenElse(hn::Abs(x) > hn::Zero(d),
                                          hn::CopySignToAbs(hn::Set(d, 1), x), hn::Abs(x))));
    case kSqrt: return unary<D>(OF_X(hn::Sqrt(x)));
    case kRsqrt: return unary<D>(OF_X(hn::Set(d, 1) / hn::Sqrt(x)));
    case kReciprocal: return unary<D>(OF_X(hn::Set(d, 1) / x));
    case kExp: return interleaved(OF_X(exp(d, x)));
    case kExpm1: return unary<D>(OF_X(expm1(d, x)));
    case kLog: return interleaved(OF_X(log(d, x)));
    case kLog1p: return unary<D>(OF_X(log1p(d, x)));
    case kSin: return unary<HalfFloats>(OF_X(sin(d, x)));
    case kCos: return unary<HalfFloats>(OF_X(cos(d, x)));
    case kAtan: return unary<D>(OF_X(atan2(d, x, hn::Set(d, 1))));
    case kErf: return interleaved(OF_X(erf(d, x)));
    case kErfc: return interleaved(OF_X(erfc(d, x)));
    case kFloor: return unary<D>(OF_X(hn::Floor(x)));
    case kCeil: return unary<D>(OF_X(hn::Ceil(x)));
    case kRound: return unary<D>(OF_X(hn::Round(x)));
    case kIsNan: return test<D>(OF_X(hn::Not(x == x)));
    case kIsInf: return test<D>(OF_X(hn::Abs(x) == hn::Set(d, kInfinity)));
    case kIsFinite: return test<D>(OF_X(hn::Abs(x) < hn::Set(d, kInfinity)));
    case kElu:
      return interleaved(OF_X(hn::IfThenElse(x < hn::Zero(d), expm1_of_negative(d, x), x)));
    case kSelu:
      return interleaved(OF_X(hn::IfThenElse(
          x < hn::Zero(d), expm1_of_negative(d, x) * hn::Set(d, kSeluNegativeScale<float>),
          x * hn::Set(d, kSeluScale<float>))));
    case kSigmoid: return interleaved(OF_X(sigmoid(d, x)));
    case kTanh: return interleaved(OF_X(tanh(d, x)));
    case kSoftplus: return interleaved(OF_X(softplus(d, x)));
    case kSoftsign: return unary<D>(OF_X(x / (hn::Abs(x) + hn::Set(d, 1))));
    case kLeakyRelu: return binary<D>(OF_XY(hn::IfThenElse(x > hn::Zero(d), x, x * y)));
    case kDiv: return binary<D>(OF_XY(x / y));
    case kDivNoNan: return binary<D>(OF_XY(hn::IfThenZeroElse(y == hn::Zero(d), x / y)));
    case kFloorDiv: return binary<D>(OF_XY(hn::Floor(x / y)));
    case kPow: return power;
    case kAtan2: return binary<D>(OF_XY(atan2(d, x, y)));
    default: return number_loop<D>(function);
  }
}

// Any byte but 0 is true, since a caller's memory may hold any.
Loop bool_loop(Elementwise function) {
  using D = Bytes;
  switch (function) {
    case kLogicalNot: return unary<D>(OF_X(hn::SaturatedSub(hn::Set(d, 1), x)));
    case kLogicalAnd: return binary<D>(OF_XY(hn::Min(hn::Min(x, y), hn::Set(d, 1))));
    case kLogicalOr: return binary<D>(OF_XY(hn::Min(hn::Or(x, y), hn::Set(d, 1))));
    default: return nullptr;
  }
}

template <class From>
Loop integer_to_float() {
  return loop_of<Floats, float, From>(OF_X(hn::ConvertTo(d, hn::PromoteTo(Ints(), x))));
}

Loop cast_to_float(DType from) {
  using D = Floats;
  switch (from) {
    case DType::kInt32: return loop_of<D, float, int32_t>(OF_X(hn::ConvertTo(d, x)));
    case DType::kUInt8: return integer_to_float<uint8_t>();
    case DType::kInt8: return integer_to_float<int8_t>();
    case DType::kInt16: return integer_to_float<int16_t>();
    case DType::kBool:
      return loop_of<D, float, Bool>(OF_X(hn::IfThenElseZero(is_true(d, x), hn::Set(d, 1))));
    case DType::kFloat64: return loop_of<HalfFloats, float, double>(OF_X(hn::DemoteTo(d, x)));
    case DType::kBFloat16:
      return loop_of<D, float, uint16_t>(
          OF_X(hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(Ints(), x)))));
    case DType::kFloat16:
      return loop_of<D, float, uint16_t>([](D d, auto half) TREADLE_INLINE {
        const Ints di;
        const auto bits = hn::PromoteTo(di, half);
        const auto size = hn::And(bits, hn::Set(di, 0x7fff));
        const auto moved = hn::BitCast(d, hn::ShiftLeft<13>(size));
        auto x = hn::IfThenElse(hn::RebindMask(d, size < hn::Set(di, 0x400)),
                                hn::ConvertTo(d, size) * hn::Set(d, 0x1p-24f),
                                moved * hn::Set(d, 0x1p112f));
        x = hn::IfThenElse(x < hn::Set(d, 0x1p16f), x, hn::Or(x, hn::Set(d, kInfinity)));
        return hn::CopySignToAbs(x, hn::BitCast(d, hn::ShiftLeft<16>(bits)));
      });
    default: return nullptr;
  }
}

Loop cast_from_float(DType to) {
  using D = Floats;
  switch (to) {
    case DType::kInt32: return loop_of<D, int32_t, float>(OF_X(to_int32(x)));
    case DType::kUInt8:
      return loop_of<D, uint8_t, float>(OF_X(
          narrow<uint8_t>(Ints(), hn::Clamp(to_int32(x), hn::Zero(Ints()), hn::Set(Ints(), 255)))));
    case DType::kBool: return test<D>(OF_X(hn::Not(x == hn::Zero(d))));
    case DType::kBFloat16:  // to the nearest, and ties to even; NaN keeps only its sign
      return loop_of<D, uint16_t, float>([](D d, auto x) TREADLE_INLINE {
        const hn::RebindToUnsigned<D> du;
        const auto bits =
            hn::BitCast(du, hn::IfThenElse(hn::Eq(x, x), x, hn::CopySign(hn::Set(d, kNan), x)));
        const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
        return narrow<uint16_t>(du, hn::ShiftRight<16>(bits + odd + hn::Set(du, 0x7fff)));
      });
    case DType::kFloat64:
      return loop_of<HalfFloats, double, float>(OF_X(hn::PromoteTo(hn::ScalableTag<double>(), x)));
    default: return nullptr;
  }
}

#undef OF_X
#undef OF_XY

// Each store of a short block overruns into the place of the next, which then overwrites it.
template <class D>
HWY_INLINE void repeat_short(D d, uint32_t* out, const uint32_t* in, size_t blocks, size_t words,
                             size_t times) {
  for (size_t block = 0; block < blocks; ++block, in += words) {
    const auto v = load_first(d, in, words);
    for (size_t time = 0; time < times; ++time, out += words) hn::StoreU(v, d, out);
  }
}

template <class D>
HWY_INLINE void repeat_word(D d, uint32_t* out, const uint32_t* in, size_t blocks, size_t times) {
  for (size_t block = 0; block < blocks; ++block, out += times) {
    uint32_t word = 0;
    std::memcpy(&word, in + block, sizeof(word));
    const auto v = hn::Set(d, word);
    hn::StoreU(v, d, out);
    for (size_t i = hn::Lanes(d); i < times; i += hn::Lanes(d)) hn::StoreU(v, d, out + i);
  }
}

}  // namespace

Loop vector_loop(Elementwise function, DType operand, DType result) {
  if (function == kCast) {
    if (result == DType::kFloat32) return cast_to_float(operand);
    return operand == DType::kFloat32 ? cast_from_float(result) : nullptr;
  }
  switch (operand) {
    case DType::kFloat32: return float_loop(function);
    case DType::kInt32: return number_loop<Ints>(function);
    case DType::kBool: return bool_loop(function);
    default: return nullptr;
  }
}

void repeat(void* to, const void* from, size_t blocks, size_t bytes, size_t times) {
  const hn::ScalableTag<uint32_t> d;
  const hn::CappedTag<uint32_t, 4> four;  // its stores seldom straddle cache lines
  constexpr size_t kWidth = kLanes<uint32_t>;
  auto* out = static_cast<uint32_t*>(to);
  const auto* in = static_cast<const uint32_t*>(from);
  const size_t words = bytes / sizeof(uint32_t);
  if (words == 1) {
    return times <= 4 ? repeat_word(four, out, in, blocks, times)
                      : repeat_word(d, out, in, blocks, times);
  }
  if (words <= 4) return repeat_short(four, out, in, blocks, words, times);
  if (words <= kWidth) return repeat_short(d, out, in, blocks, words, times);
  const size_t last = words - kWidth;
  for (size_t block = 0; block < blocks; ++block, in += words) {
    for (size_t time = 0; time < times; ++time, out += words) {
      for (size_t i = 0; i < last; i += kWidth) hn::StoreU(hn::LoadU(d, in + i), d, out + i);
      hn::StoreU(hn::LoadU(d, in + last), d, out + last);
    }
  }
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

Loop vector_loop(Elementwise function, DType operand, DType result) {
  return TREADLE_FOR_ACTIVE_ISA(vector_loop)(function, operand, result);
}

Repeat repeat_words() { return TREADLE_FOR_ACTIVE_ISA(repeat); }

}  // namespace treadle::simd
#endif
