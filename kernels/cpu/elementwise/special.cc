// Functions that models seldom use. They are computed in float64, one element at a time.
#include <cmath>
#include <limits>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "kernels/cpu/elementwise/plain_loop.h"

namespace treadle {
namespace {

using enum Elementwise;

// Some versions of Eigen give an infinity for what is no probability.
double normal_quantile(double p) {
  return p >= 0 && p <= 1 ? Eigen::numext::ndtri(p) : std::numeric_limits<double>::quiet_NaN();
}

// The normal quantile loses the digits of a small x, and a step of Newton's method restores them.
double inverse_erf(double x) {
  const double y = normal_quantile((x + 1) / 2) / std::numbers::sqrt2;
  if (!(std::abs(x) < 0.5)) return y;
  return y - (std::erf(y) - x) * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi);
}

template <class T>
simd::Loop loop_of(Elementwise function) {
  const auto loop = []<class F>(F /*function*/) {
    return plain_loop<T>([](T x) { return static_cast<T>(F()(x)); });
  };
  switch (function) {
    case kTan: return loop([](double x) { return std::tan(x); });
    case kAsin: return loop([](double x) { return std::asin(x); });
    case kAcos: return loop([](double x) { return std::acos(x); });
    case kSinh: return loop([](double x) { return std::sinh(x); });
    case kCosh: return loop([](double x) { return std::cosh(x); });
    case kAsinh: return loop([](double x) { return std::asinh(x); });
    case kAcosh: return loop([](double x) { return std::acosh(x); });
    case kAtanh: return loop([](double x) { return std::atanh(x); });
    case kLgamma:
      return loop([](double x) {
        int sign = 0;  // which std::lgamma would write to a global variable
        return lgamma_r(x, &sign);
      });
    case kDigamma: return loop([](double x) { return Eigen::numext::digamma(x); });
    case kNdtri: return loop([](double x) { return normal_quantile(x); });
    case kErfinv: return loop([](double x) { return inverse_erf(x); });
    case kBesselI0e: return loop([](double x) { return Eigen::numext::bessel_i0e(x); });
    case kBesselI1e: return loop([](double x) { return Eigen::numext::bessel_i1e(x); });
    default: return nullptr;
  }
}

}  // namespace

simd::Loop special_loop(Elementwise function, DType operand) {
  if (operand == DType::kFloat32) return loop_of<float>(function);
  return operand == DType::kFloat64 ? loop_of<double>(function) : nullptr;
}

}  // namespace treadle
