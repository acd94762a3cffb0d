// Transcendental functions of float32 vectors. Each is within a few units in the last place over
// the whole range, and treats NaN, infinities and signed zeros as C does. Denormals are taken to be
// flushed. The polynomials are minimax fits, rounded to float32 one coefficient at a time.
#if defined(TREADLE_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TREADLE_SIMD_MATH_INL_H
#undef TREADLE_SIMD_MATH_INL_H
#else
#define TREADLE_SIMD_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <limits>
#include <numbers>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// first + rest[0] * x + rest[1] * x^2 + ...
template <class D, class... Rest>
HWY_INLINE hn::Vec<D> polynomial(D d, [[maybe_unused]] hn::Vec<D> x, hn::TFromD<D> first,
                                 Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return hn::Set(d, first);
  } else {
    return hn::MulAdd(polynomial(d, x, rest...), x, hn::Set(d, first));
  }
}

namespace math {

// ln 2 in two parts. The first has 15 bits, so its product with an exponent is exact.
inline constexpr float kLn2High = 0.693145751953125f;
inline constexpr float kLn2Low = 1.42860677e-6f;

// Adding this rounds a float to an integer, and leaves that integer in the sum's low bits.
inline constexpr float kRounder = 0x1.8p23f;

// x * 2^n, for a whole n in [-250, 250].
template <class D>
HWY_INLINE hn::Vec<D> times_power_of_two(D d, hn::Vec<D> x, hn::Vec<D> n) {
#if HWY_TARGET == HWY_AVX3
  // The masked form, because g++ 12 warns about its own header for the plain one.
  if constexpr (sizeof(x) == 64) return {_mm512_maskz_scalef_ps(0xffff, x.raw, n.raw)};
#endif
  const hn::RebindToUnsigned<D> du;
  const auto both = hn::BitCast(du, n + hn::Set(d, kRounder + 2 * 127));
  const auto half = hn::ShiftRight<1>(both);
  return x * hn::BitCast(d, hn::ShiftLeft<23>(half)) *
         hn::BitCast(d, hn::ShiftLeft<23>(both - half));
}

// exp(r) - 1, for |r| <= ln(2) / 2.
template <class D>
HWY_INLINE hn::Vec<D> expm1_near_zero(D d, hn::Vec<D> r) {
  const auto p =
      polynomial(d, r, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366277f, 0.0013870724f);
  return hn::MulAdd(p, r * r, r);
}

// Returns r and sets n, so that x = n * ln(2) + r.
template <class D>
HWY_INLINE hn::Vec<D> reduce_by_ln2(D d, hn::Vec<D> x, hn::Vec<D>& n) {
  const auto rounder = hn::Set(d, kRounder);
  n = hn::MulAdd(x, hn::Set(d, std::numbers::log2e_v<float>), rounder) - rounder;
  return hn::NegMulAdd(n, hn::Set(d, kLn2Low), hn::NegMulAdd(n, hn::Set(d, kLn2High), x));
}

// exp(n * ln(2) + r).
template <class D>
HWY_INLINE hn::Vec<D> exp_of_reduced(D d, hn::Vec<D> n, hn::Vec<D> r) {
  return times_power_of_two(d, expm1_near_zero(d, r) + hn::Set(d, 1), n);
}

// Returns the n that is nearest to `scale` * x / ln(2), and sets `power` to 2^n. For
// |scale * x| <= 88.4, at whose ends the power is 0 or infinite.
template <class D>
HWY_INLINE hn::Vec<D> nearest_power(D d, hn::Vec<D> x, hn::Vec<D>& power, float scale = 1) {
  const auto rounder = hn::Set(d, kRounder + 127);  // leaves the exponent of 2^n
  const auto biased = hn::MulAdd(x, hn::Set(d, scale * std::numbers::log2e_v<float>), rounder);
  power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), biased)));
  return biased - rounder;
}

// Returns r and sets `power` as above, so that exp(x) = power * exp(r).
template <class D>
HWY_INLINE hn::Vec<D> reduce_in_range(D d, hn::Vec<D> x, hn::Vec<D>& power) {
  const auto n = nearest_power(d, x, power);
  return hn::NegMulAdd(n, hn::Set(d, kLn2Low), hn::NegMulAdd(n, hn::Set(d, kLn2High), x));
}

// y - x^2, where the two nearly cancel, without the rounding of x^2.
template <class D>
HWY_INLINE hn::Vec<D> minus_square([[maybe_unused]] D d, hn::Vec<D> y, hn::Vec<D> x) {
  if constexpr (HWY_TARGET != HWY_SSE4) return hn::NegMulAdd(x, x, y);
  const auto high = hn::And(x, hn::BitCast(d, hn::Set(hn::RebindToSigned<D>(), -4096)));
  return (y - high * high) + (high - x) * (high + x);
}

// exp(r), for |r| <= ln(2) / 2.
template <class D>
HWY_INLINE hn::Vec<D> exp_near_zero(D d, hn::Vec<D> r) {
  return polynomial(d, r, 1, 0.9999997f, 0.49999142f, 0.16667646f, 0.041899163f, 0.008290087f);
}

// The a for which exp(r) = (a + r) / (a - r), for |r| <= ln(2) / 2. It is r coth(r / 2), whose
// series is short.
template <class D>
HWY_INLINE hn::Vec<D> exp_pivot(D d, hn::Vec<D> r) {
  return polynomial(d, r * r, 2, 0.16666626f, -0.0027667333f);
}

// Returns m in [sqrt(1/2), sqrt(2)) and sets e, so that x = m * 2^e. Where the logarithm of x is
// not finite, e is that logarithm.
template <class D>
HWY_INLINE hn::Vec<D> split_exponent(D d, hn::Vec<D> x, hn::Vec<D>& e) {
  const hn::RebindToSigned<D> di;
  const auto bits = hn::BitCast(di, x);
  const auto root_half = hn::BitCast(di, hn::Set(d, std::numbers::sqrt2_v<float> / 2));
  const auto exponent = hn::ShiftRight<23>(bits - root_half);
  e = hn::IfThenElse(x < hn::Set(d, kInfinity), hn::ConvertTo(d, exponent), x);
  e = hn::IfThenElse(x == hn::Zero(d), hn::Set(d, -kInfinity), e);
  e = hn::IfThenElse(x < hn::Zero(d), hn::Set(d, kNan), e);
  return hn::BitCast(d, bits - hn::ShiftLeft<23>(exponent));
}

// x / (2 pi) less the nearest integer, in float64. Each part of 1 / (2 pi) has 28 bits, so its
// product with a float32 is exact and whole turns drop out, however large x is.
template <class Wide>
HWY_INLINE hn::Vec<Wide> fraction_of_turn(Wide wide, hn::Vec<Wide> x) {
  auto sum = hn::Zero(wide);
  for (const double part : {0x28be60dp-28, 0xb939105p-56, 0x4a7f09dp-84, 0x5f47d4dp-112,
                            0x377036dp-140, 0x8a5664fp-168, 0x10e4107p-196}) {
    const auto turns = x * hn::Set(wide, part);
    sum += turns - hn::Round(turns);
  }
  return sum - hn::Round(sum);
}

// sin(2 pi turn), for |turn| <= 1/4, by Taylor's series.
template <class Wide>
HWY_INLINE hn::Vec<Wide> sin_of_turn(Wide wide, hn::Vec<Wide> turn) {
  const auto x = turn * hn::Set(wide, 2 * std::numbers::pi);
  return x * polynomial(wide, x * x, 1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                        1. / 6227020800);
}

}  // namespace math

template <class D>
HWY_INLINE hn::Vec<D> exp(D d, hn::Vec<D> x) {
  hn::Vec<D> n;
  const auto r = math::reduce_by_ln2(d, at_most(at_least(x, hn::Set(d, -105)), hn::Set(d, 89)), n);
  return math::exp_of_reduced(d, n, r);
}

// exp(x), for x <= 0, in half the time and with twice the error.
template <class D>
HWY_INLINE hn::Vec<D> exp_of_negative(D d, hn::Vec<D> x) {
  hn::Vec<D> power;
  const auto r = math::reduce_in_range(d, at_least(x, hn::Set(d, -88)), power);
  return math::exp_near_zero(d, r) * power;
}

// exp(x) - 1, for x <= 0. The larger n is, the less of the result is left to r, so one part of ln 2
// will do.
template <class D>
HWY_INLINE hn::Vec<D> expm1_of_negative(D d, hn::Vec<D> x) {
  hn::Vec<D> power;
  x = at_least(x, hn::Set(d, -20));
  const auto n = math::nearest_power(d, x, power);
  const auto r = hn::NegMulAdd(n, hn::Set(d, std::numbers::ln2_v<float>), x);
  return hn::MulAdd(power, math::expm1_near_zero(d, r), power - hn::Set(d, 1));
}

template <class D>
HWY_INLINE hn::Vec<D> expm1(D d, hn::Vec<D> x) {
  hn::Vec<D> power;
  const auto r = math::reduce_in_range(d, at_least(x, hn::Set(d, -20)), power);
  const auto moderate = hn::MulAdd(power, math::expm1_near_zero(d, r), power - hn::Set(d, 1));
  return hn::IfThenElse(x > hn::Set(d, 20), exp(d, x), hn::CopySign(moderate, x));
}

template <class D>
HWY_INLINE hn::Vec<D> log(D d, hn::Vec<D> x) {
  hn::Vec<D> e;
  const auto f = math::split_exponent(d, x, e) - hn::Set(d, 1);
  const auto p = polynomial(d, f, -0.4999999f, 0.3333395f, -0.25001794f, 0.19962054f, -0.16569695f,
                            0.14917448f, -0.14312819f, 0.087425314f);
  const auto small = hn::MulAdd(p, f * f, e * hn::Set(d, math::kLn2Low));
  return hn::MulAdd(e, hn::Set(d, math::kLn2High), f + small);
}

// The quotient undoes the rounding of 1 + x.
template <class D>
HWY_INLINE hn::Vec<D> log1p(D d, hn::Vec<D> x) {
  const auto one = hn::Set(d, 1);
  const auto sum = x + one;
  const auto is_x = hn::Or(sum == one, sum == hn::Set(d, kInfinity));
  return hn::IfThenElse(is_x, x, log(d, sum) * (x / (sum - one)));
}

// By the theorem of addition, from x = n * ln(2) / 2 + r, as the first part has a tanh of
// (2^n - 1) / (2^n + 1).
template <class D>
HWY_INLINE hn::Vec<D> tanh(D d, hn::Vec<D> x) {
  const auto one = hn::Set(d, 1);
  hn::Vec<D> power;
  x = at_most(at_least(x, hn::Set(d, -10)), hn::Set(d, 10));
  const auto n = math::nearest_power(d, x, power, 2);
  const auto r = hn::NegMulAdd(n, hn::Set(d, std::numbers::ln2_v<float> / 2), x);
  const auto t = r * polynomial(d, r * r, 1, -0.33331266f, 0.13110234f);
  const auto less = one - power;  // this way round, -0 stays -0
  const auto more = one + power;
  return hn::MulSub(more, t, less) / hn::NegMulAdd(less, t, more);
}

// With the exponential as a quotient, one division serves both.
template <class D>
HWY_INLINE hn::Vec<D> sigmoid(D d, hn::Vec<D> x) {
  hn::Vec<D> power;
  x = at_most(at_least(x, hn::Set(d, -88.4f)), hn::Set(d, 80));
  const auto n = math::nearest_power(d, x, power, -1);
  const auto r =
      hn::MulAdd(n, hn::Set(d, math::kLn2Low), hn::MulAdd(n, hn::Set(d, math::kLn2High), x));
  const auto a = math::exp_pivot(d, r);
  const auto above = a + r;
  return above / hn::MulAdd(power, a - r, above);
}

// max(x, 0) + ln(1 + u), with u = exp(-|x|). That logarithm is 2 atanh(u / (2 + u)).
template <class D>
HWY_INLINE hn::Vec<D> softplus(D d, hn::Vec<D> x) {
  hn::Vec<D> power;
  const auto r = math::reduce_in_range(d, at_least(hn::Neg(hn::Abs(x)), hn::Set(d, -88)), power);
  const auto u = (math::expm1_near_zero(d, r) + hn::Set(d, 1)) * power;
  const auto z = u / hn::MulAdd(u, hn::Set(d, 0.5f), hn::Set(d, 1));  // twice that quotient
  const auto p = polynomial(d, z * z, 0.08333302f, 0.012506727f, 0.002187641f, 0.00054710906f);
  return at_least(x, hn::Zero(d)) + hn::MulAdd(p * (z * z), z, z);
}

template <class D>
HWY_INLINE hn::Vec<D> erf(D d, hn::Vec<D> x) {
  const auto one = hn::Set(d, 1);
  const auto size = hn::Abs(x);
  const auto p = polynomial(d, x * x, 0.12837912f, -0.37612325f, 0.11280175f, -0.026711227f,
                            0.004917484f, -0.00056312163f);
  const auto log_erfc = polynomial(d, at_most(size, hn::Set(d, 4)) - one, -1.8496056f, -2.63896f,
                                   -0.843218f, -0.041047417f, 0.009046674f, -0.0011571087f);
  hn::Vec<D> power;
  const auto r = math::reduce_in_range(d, log_erfc, power);
  const auto far = hn::NegMulAdd(power, math::exp_near_zero(d, r), one);
  return hn::CopySignToAbs(hn::IfThenElse(size < one, hn::MulAdd(p, size, size), far), x);
}

// For x >= 0, erfc(x) * exp(x^2) is close to a rational function, whose division serves the
// exponential too.
template <class D>
HWY_INLINE hn::Vec<D> erfc(D d, hn::Vec<D> x) {
  const auto size = at_most(hn::Abs(x), hn::Set(d, 9.3f));  // where the result is flushed
  const auto p = polynomial(d, size, 1, 1.2293937f, 0.72236395f, 0.22489852f, 0.031920824f);
  const auto q =
      polynomial(d, size, 1, 2.3577733f, 2.3828182f, 1.3081535f, 0.39865386f, 0.056577306f);
  hn::Vec<D> power;
  const auto n = math::nearest_power(d, size * size, power, -1);
  const auto r = hn::NegMulAdd(n, hn::Set(d, math::kLn2Low),
                               math::minus_square(d, n * hn::Set(d, -math::kLn2High), size));
  const auto a = math::exp_pivot(d, r);
  // erfc(-x) is 2 - erfc(x), and the bit after the sign is that of a 2.
  const auto sign = hn::And(x, hn::SignBit(d));
  const auto base = hn::BitCast(d, hn::ShiftRight<1>(hn::BitCast(hn::RebindToUnsigned<D>(), sign)));
  return hn::MulAdd(p * (a + r) / (q * (a - r)), hn::Or(power, sign), base);
}

template <class D>
HWY_INLINE hn::Vec<D> atan2(D d, hn::Vec<D> y, hn::Vec<D> x) {
  constexpr float kPi = std::numbers::pi_v<float>;
  const auto rise = hn::Abs(y);
  const auto run = hn::Abs(x);
  const auto steep = rise > run;
  const auto diagonal = hn::IfThenZeroElse(rise == hn::Zero(d), hn::Set(d, 1));  // 0/0 and inf/inf
  const auto slope = hn::IfThenElse(
      rise == run, diagonal, hn::IfThenElse(steep, run, rise) / hn::IfThenElse(steep, rise, run));
  const auto square = slope * slope;
  const auto p = polynomial(d, square, -0.33333153f, 0.19993769f, -0.14211024f, 0.10665892f,
                            -0.07551989f, 0.04320933f, -0.01636643f, 0.0029203282f);
  auto angle = hn::MulAdd(p * square, slope, slope);
  angle = hn::IfThenElse(steep, hn::Set(d, kPi / 2) - angle, angle);
  const auto leftward = hn::CopySignToAbs(hn::Set(d, 1), x) < hn::Zero(d);  // -0 too
  return hn::CopySignToAbs(hn::IfThenElse(leftward, hn::Set(d, kPi) - angle, angle), y);
}

// The rest work in float64, so D may have at most half of a vector's lanes.

template <class D>
HWY_INLINE hn::Vec<D> sin(D d, hn::Vec<D> x) {
  const hn::Rebind<double, D> wide;
  const auto turn = math::fraction_of_turn(wide, hn::PromoteTo(wide, x));
  const auto size = hn::Abs(turn);
  const auto folded = hn::CopySignToAbs(at_most(size, hn::Set(wide, 0.5) - size), turn);
  return hn::IfThenElse(x == hn::Zero(d), x, hn::DemoteTo(d, math::sin_of_turn(wide, folded)));
}

template <class D>
HWY_INLINE hn::Vec<D> cos(D d, hn::Vec<D> x) {
  const hn::Rebind<double, D> wide;
  const auto turn = math::fraction_of_turn(wide, hn::PromoteTo(wide, x));
  return hn::DemoteTo(d, math::sin_of_turn(wide, hn::Set(wide, 0.25) - hn::Abs(turn)));
}

template <class D>
HWY_INLINE hn::Vec<D> pow(D d, hn::Vec<D> x, hn::Vec<D> y) {
  // Squares and cubes are exact where they can be.
  const auto is_square = y == hn::Set(d, 2);
  const auto is_product = hn::Or(is_square, y == hn::Set(d, 3));
  const auto product = hn::IfThenElse(is_square, x * x, x * x * x);
  // ln(m) = 2 atanh((m - 1) / (m + 1)), whose series is short.
  const hn::Rebind<double, D> wide;
  hn::Vec<D> e;
  const auto m = hn::PromoteTo(wide, math::split_exponent(d, hn::Abs(x), e));
  const auto s = (m - hn::Set(wide, 1)) / (m + hn::Set(wide, 1));
  const auto ln_m = s * polynomial(wide, s * s, 2, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11);
  const auto log2_x = hn::MulAdd(ln_m, hn::Set(wide, std::numbers::log2e), hn::PromoteTo(wide, e));
  const auto exponent =
      at_most(at_least(log2_x * hn::PromoteTo(wide, y), hn::Set(wide, -160)), hn::Set(wide, 160));
  const auto n = hn::Round(exponent);
  const auto r = (exponent - n) * hn::Set(wide, std::numbers::ln2);
  auto result = math::exp_of_reduced(d, hn::DemoteTo(d, n), hn::DemoteTo(d, r));

  const auto zero = hn::Zero(d);
  const auto one = hn::Set(d, 1);
  result = hn::IfThenElse(hn::Or(y == zero, hn::Abs(x) == one), one, result);
  const auto half = y * hn::Set(d, 0.5f);
  const auto is_whole = hn::Round(y) == y;
  const auto is_odd = hn::AndNot(hn::Round(half) == half, is_whole);
  result = hn::IfThenElse(is_odd, hn::CopySignToAbs(result, x), result);
  const auto is_negative = hn::And(hn::Lt(x, zero), hn::Gt(x, hn::Set(d, -kInfinity)));
  const auto is_complex = hn::AndNot(is_whole, is_negative);
  return hn::IfThenElse(is_product, product, hn::IfThenElse(is_complex, hn::Set(d, kNan), result));
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
