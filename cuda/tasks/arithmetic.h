// The functions of a formula, on one element. NaN, overflow and casts out of range come out as they
// do in kernels/elementwise.
#pragma once

#include <cmath>
#include <cstdint>

#include "cuda/tasks/task.h"
#include "kernels/work/elementwise.h"

namespace treadle::cuda {

// Both give `x` if either is NaN.
template <class T>
TREADLE_TASK T at_least(T x, T bound) {
  return x < bound ? bound : x;
}
template <class T>
TREADLE_TASK T at_most(T x, T bound) {
  return x > bound ? bound : x;
}

// Both keep NaN.
template <class T>
TREADLE_TASK T maximum(T x, T y) {
  return y != y ? y : at_least(x, y);
}
template <class T>
TREADLE_TASK T minimum(T x, T y) {
  return y != y ? y : at_most(x, y);
}

// Whether the quotient that left this remainder was rounded up.
template <class T>
TREADLE_TASK bool rounded_up(T remainder, T y) {
  return remainder != 0 && (remainder < 0) != (y < 0);
}

// The functions that give a bool.
template <class T>
TREADLE_TASK bool holds(Elementwise function, T x, T y) {
  switch (function) {
    case Elementwise::kIsNan: return x != x;
    case Elementwise::kIsInf: return x == x && x - x != 0;
    case Elementwise::kIsFinite: return x - x == 0;
    case Elementwise::kLogicalNot: return x == 0;
    case Elementwise::kLogicalAnd: return x != 0 && y != 0;
    case Elementwise::kLogicalOr: return x != 0 || y != 0;
    case Elementwise::kEqual: return x == y;
    case Elementwise::kNotEqual: return x != y;
    case Elementwise::kLess: return x < y;
    default: return x <= y;
  }
}

// The functions that only pick one of a few values.
template <class T>
TREADLE_TASK T bounded(Elementwise function, T x, T y, T z) {
  switch (function) {
    case Elementwise::kRelu: return at_least<T>(x, 0);
    case Elementwise::kRelu6: return at_least<T>(at_most<T>(x, 6), 0);
    case Elementwise::kMaximum: return maximum(x, y);
    case Elementwise::kMinimum: return minimum(x, y);
    default: return at_least(at_most(x, z), y);
  }
}

template <class T>
TREADLE_TASK T of_floats(Elementwise function, T x, T y, T z) {
  switch (function) {
    case Elementwise::kAbs: return std::fabs(x);
    case Elementwise::kNeg: return -x;
    case Elementwise::kSign: return x > 0 ? 1 : x < 0 ? -1 : std::fabs(x);
    case Elementwise::kSquare: return x * x;
    case Elementwise::kSqrt: return std::sqrt(x);
    case Elementwise::kRsqrt: return 1 / std::sqrt(x);
    case Elementwise::kReciprocal: return 1 / x;
    case Elementwise::kExp: return std::exp(x);
    case Elementwise::kExpm1: return std::expm1(x);
    case Elementwise::kLog: return std::log(x);
    case Elementwise::kLog1p: return std::log1p(x);
    case Elementwise::kSin: return std::sin(x);
    case Elementwise::kCos: return std::cos(x);
    case Elementwise::kAtan: return std::atan(x);
    case Elementwise::kErf: return std::erf(x);
    case Elementwise::kErfc: return std::erfc(x);
    case Elementwise::kFloor: return std::floor(x);
    case Elementwise::kCeil: return std::ceil(x);
    case Elementwise::kRound: return std::nearbyint(x);
    case Elementwise::kElu: return x < 0 ? std::expm1(x) : x;
    case Elementwise::kSelu:
      return x < 0 ? kSeluNegativeScale<T> * std::expm1(x) : kSeluScale<T> * x;
    case Elementwise::kSigmoid: return 1 / (1 + std::exp(-x));
    case Elementwise::kTanh: return std::tanh(x);
    case Elementwise::kSoftplus: return at_least<T>(x, 0) + std::log1p(std::exp(-std::fabs(x)));
    case Elementwise::kSoftsign: return x / (std::fabs(x) + 1);
    case Elementwise::kAdd: return x + y;
    case Elementwise::kSub: return x - y;
    case Elementwise::kMul: return x * y;
    case Elementwise::kDiv: return x / y;
    case Elementwise::kDivNoNan: return y == 0 ? 0 : x / y;
    case Elementwise::kFloorDiv: return std::floor(x / y);
    case Elementwise::kFloorMod: {
      const T remainder = std::fmod(x, y);
      return rounded_up(remainder, y) ? remainder + y : remainder;
    }
    case Elementwise::kPow: return std::pow(x, y);
    case Elementwise::kSquaredDifference: return (x - y) * (x - y);
    case Elementwise::kAtan2: return std::atan2(x, y);
    case Elementwise::kLeakyRelu: return x > 0 ? x : x * y;
    default: return bounded(function, x, y, z);
  }
}

// Whether `y` is a second operand that can_fail() warns of.
TREADLE_TASK inline bool is_refused(Elementwise function, int64_t y) {
  return function == Elementwise::kPow ? y < 0 : y == 0;
}

// Modulo 2^64, which a narrower type then wraps further. No operand may be refused.
TREADLE_TASK inline uint64_t of_integers(Elementwise function, int64_t x, int64_t y, int64_t z) {
  const auto a = static_cast<uint64_t>(x);
  const auto b = static_cast<uint64_t>(y);
  switch (function) {
    case Elementwise::kAbs: return x < 0 ? -a : a;
    case Elementwise::kNeg: return -a;
    case Elementwise::kSign: return at_least<int64_t>(at_most<int64_t>(x, 1), -1);
    case Elementwise::kSquare: return a * a;
    case Elementwise::kRound: return 0;  // as TensorFlow's kernel gives
    case Elementwise::kAdd: return a + b;
    case Elementwise::kSub: return a - b;
    case Elementwise::kMul: return a * b;
    case Elementwise::kSquaredDifference: return (a - b) * (a - b);
    case Elementwise::kDiv:
    case Elementwise::kFloorDiv:
    case Elementwise::kFloorMod: {
      const uint64_t quotient = y == -1 ? -a : x / y;
      const auto remainder = static_cast<int64_t>(a - quotient * b);
      const uint64_t excess = function != Elementwise::kDiv && rounded_up(remainder, y);
      return function == Elementwise::kFloorMod ? remainder + excess * b : quotient - excess;
    }
    case Elementwise::kPow: {
      uint64_t power = 1;
      for (uint64_t factor = a, rest = b; rest != 0; rest /= 2, factor *= factor) {
        if (rest % 2 != 0) power *= factor;
      }
      return power;
    }
    default: return bounded(function, x, y, z);
  }
}

// The value of `dtype` that has the low bits of `x`. A 16-bit float is held as its bits.
TREADLE_TASK inline int64_t wrapped(DType dtype, uint64_t x) {
  switch (dtype) {
    case DType::kInt64: return static_cast<int64_t>(x);
    case DType::kInt32: return static_cast<int32_t>(x);
    case DType::kInt16: return static_cast<int16_t>(x);
    case DType::kInt8: return static_cast<int8_t>(x);
    case DType::kUInt8: return static_cast<uint8_t>(x);
    case DType::kBool: return x != 0;
    default: return static_cast<uint16_t>(x);
  }
}

// What does not fit becomes the lowest int32 or int64, and a narrower type takes its nearest to
// that int32.
template <class T>
TREADLE_TASK int64_t truncated(DType dtype, T x) {
  if (dtype == DType::kBool) return x != 0;
  const int64_t lowest = dtype == DType::kInt64 ? INT64_MIN : INT32_MIN;
  const int64_t wide = std::fabs(x) < -static_cast<T>(lowest) ? static_cast<int64_t>(x) : lowest;
  if (size_of(dtype) >= sizeof(int32_t)) return wide;
  const int64_t values = int64_t{1} << (8 * size_of(dtype));
  const int64_t low = dtype == DType::kInt8 || dtype == DType::kInt16 ? -values / 2 : 0;
  return at_least(at_most(wide, low + values - 1), low);
}

}  // namespace treadle::cuda
