// Arithmetic on complex64. What takes several roundings is done in float64.
#include <cmath>
#include <complex>

#include "kernels/cpu/elementwise/plain_loop.h"

namespace treadle {
namespace {

using enum Elementwise;
using C = Complex64;
using Wide = std::complex<double>;

Wide wide(C z) { return {z.real, z.imag}; }
C narrow(Wide z) { return {static_cast<float>(z.real()), static_cast<float>(z.imag())}; }

C product(C a, C b) {
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

// TensorFlow gives 0 also where the numerator underflows.
C guarded_quotient(C a, C b) {
  const bool is_zero = wide(b) == 0.0 || wide(product(a, {b.real, -b.imag})) == 0.0;
  return is_zero ? C{} : narrow(wide(a) / wide(b));
}

// No square of a float32 overflows in float64.
float magnitude(C z) {
  if (std::isinf(z.real) || std::isinf(z.imag)) return INFINITY;
  return static_cast<float>(std::sqrt(double{z.real} * z.real + double{z.imag} * z.imag));
}

}  // namespace

simd::Loop complex_loop(Elementwise function) {
  const auto loop = [](auto f) { return plain_loop<C>(f); };
  switch (function) {
    case kComplex: return plain_loop<float>([](float x, float y) { return C{x, y}; });
    case kImag: return loop([](C z) { return z.imag; });
    case kComplexAbs: return loop([](C z) { return magnitude(z); });
    case kConj: return loop([](C z) { return C{z.real, -z.imag}; });
    case kNeg: return loop([](C z) { return C{-z.real, -z.imag}; });
    case kSquare: return loop([](C z) { return product(z, z); });
    case kReciprocal: return loop([](C z) { return narrow(1.0 / wide(z)); });
    case kSqrt: return loop([](C z) { return narrow(std::sqrt(wide(z))); });
    case kRsqrt: return loop([](C z) { return narrow(1.0 / std::sqrt(wide(z))); });
    case kExp: return loop([](C z) { return narrow(std::exp(wide(z))); });
    case kLog: return loop([](C z) { return narrow(std::log(wide(z))); });
    case kAdd: return loop([](C a, C b) { return C{a.real + b.real, a.imag + b.imag}; });
    case kSub: return loop([](C a, C b) { return C{a.real - b.real, a.imag - b.imag}; });
    case kMul: return loop([](C a, C b) { return product(a, b); });
    case kDiv: return loop([](C a, C b) { return narrow(wide(a) / wide(b)); });
    case kDivNoNan: return loop([](C a, C b) { return guarded_quotient(a, b); });
    case kPow: return loop([](C a, C b) { return narrow(std::pow(wide(a), wide(b))); });
    case kEqual: return loop([](C a, C b) { return wide(a) == wide(b); });
    case kNotEqual: return loop([](C a, C b) { return wide(a) != wide(b); });
    default: return nullptr;
  }
}

}  // namespace treadle
