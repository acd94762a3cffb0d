// The functions of one element that take more than an expression. NaN, overflow and casts out of
// range come out as they do in kernels/cpu/elementwise.
#pragma once

#include "cuda/tasks/task.h"

namespace treadle::cuda {

template <class To, class From>
TREADLE_TASK To bits_as(From x) {
  return __builtin_bit_cast(To, x);
}

TREADLE_TASK inline float infinity() { return bits_as<float>(0x7f800000U); }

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

// The remainder of a quotient that is rounded down, from that of one that is rounded to zero.
template <class T>
TREADLE_TASK T floored(T remainder, T y) {
  return rounded_up(remainder, y) ? static_cast<T>(remainder + y) : remainder;
}

// Integers are computed modulo 2^64, which a narrower type then wraps further.
TREADLE_TASK inline uint64_t wide(int64_t x) { return static_cast<uint64_t>(x); }

TREADLE_TASK inline uint64_t quotient(int64_t x, int64_t y) {
  return y == -1 ? -wide(x) : wide(x / y);
}
TREADLE_TASK inline int64_t residue(int64_t x, int64_t y) { return y == -1 ? 0 : x % y; }

TREADLE_TASK inline uint64_t power(int64_t x, int64_t y) {
  uint64_t result = 1;
  for (uint64_t factor = wide(x), rest = wide(y); rest != 0; rest /= 2, factor *= factor) {
    if (rest % 2 != 0) result *= factor;
  }
  return result;
}

// In place of a result that an operand rules out.
TREADLE_TASK inline uint64_t refuse(uint64_t* fault, Index position, int64_t operand) {
  Fault::report(fault, position, operand);
  return 0;
}

// What does not fit becomes the lowest int32 or int64, and a narrower type takes its nearest to
// that int32.
template <class To, class From>
TREADLE_TASK To truncated(From x) {
  constexpr int64_t kLowest = sizeof(To) == 8 ? ~int64_t{0x7fffffffffffffff} : ~kMaxElements;
  constexpr auto kBound = static_cast<From>(kLowest);
  const int64_t whole = x > kBound && x < -kBound ? static_cast<int64_t>(x) : kLowest;
  if constexpr (sizeof(To) >= 4) {
    return static_cast<To>(whole);
  } else {
    constexpr int64_t kValues = int64_t{1} << (8 * sizeof(To));
    constexpr int64_t kLow = static_cast<To>(-1) < static_cast<To>(1) ? -kValues / 2 : 0;
    return static_cast<To>(at_least(at_most(whole, kLow + kValues - 1), kLow));
  }
}

}  // namespace treadle::cuda
