#include "kernels/cpu/elementwise/loops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "graph/base/fail.h"
#include "kernels/cpu/elementwise/plain_loop.h"
#include "kernels/work/elementwise.h"

namespace treadle {
namespace {

using enum Elementwise;

// Moves take elements by their size alone.
template <size_t kSize>
simd::Loop move_loop(Elementwise function) {
  using Element = std::array<std::byte, kSize>;
  if (function == kCopy) {
    return [](void* out, const void* in, const void*, const void*, size_t count) {
      std::memmove(out, in, count * kSize);
    };
  }
  return [](void* out, const void* conditions, const void* x, const void* y, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const void* chosen = static_cast<const StoredBool*>(conditions)[i] ? x : y;
      static_cast<Element*>(out)[i] = static_cast<const Element*>(chosen)[i];
    }
  };
}

simd::Loop move_loop(Elementwise function, size_t element_size) {
  switch (element_size) {
    case 1: return move_loop<1>(function);
    case 2: return move_loop<2>(function);
    case 4: return move_loop<4>(function);
    case 8: return move_loop<8>(function);
    case size_of(DType::kString): return move_loop<size_of(DType::kString)>(function);
    default: return nullptr;
  }
}

// x in a type whose arithmetic wraps.
template <class T>
auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(x);
  } else {
    return x;
  }
}

template <class T>
T negate(T x) {
  return static_cast<T>(-wrapping(x));
}

template <class T>
T square(T x) {
  return static_cast<T>(wrapping(x) * wrapping(x));
}

template <class T>
T subtract(T x, T y) {
  return static_cast<T>(wrapping(x) - wrapping(y));
}

// Rounds towards zero. The lowest integer over -1 would trap, and wraps instead.
template <class T>
T quotient(T x, T y) {
  if (y == 0) fail("integer division by zero");
  return std::is_signed_v<T> && y == static_cast<T>(-1) ? negate(x) : static_cast<T>(x / y);
}

// Has the sign of x. fmod is exact, so it is the same on every CPU.
template <class T>
T remainder_of(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(wrapping(x) - wrapping(quotient(x, y)) * wrapping(y));
  } else {
    return std::fmod(x, y);
  }
}

// Whether the quotient that left this remainder was rounded up.
template <class T>
bool rounded_up(T remainder, T y) {
  if constexpr (std::is_signed_v<T>) return remainder != 0 && (remainder < 0) != (y < 0);
  return false;
}

template <class T>
T floor_mod(T x, T y) {
  const T remainder = remainder_of(x, y);
  return rounded_up(remainder, y) ? static_cast<T>(remainder + y) : remainder;
}

template <class T>
T integer_power(T base, T exponent) {
  if (exponent < 0) fail("an integer cannot be raised to a negative power, here {}", exponent);
  uint64_t result = 1;
  for (uint64_t factor = wrapping(base); exponent != 0; exponent /= 2, factor *= factor) {
    if (exponent % 2 != 0) result *= factor;
  }
  return static_cast<T>(result);
}

template <class T>
simd::Loop number_loop(Elementwise function) {
  const auto loop = [](auto f) { return plain_loop<T>(f); };
  switch (function) {
    case kNeg: return loop([](T x) { return negate(x); });
    case kSquare: return loop([](T x) { return square(x); });
    case kRelu: return loop([](T x) { return std::max<T>(x, 0); });
    case kRelu6: return loop([](T x) { return std::clamp<T>(x, 0, 6); });
    case kAdd: return loop([](T x, T y) { return static_cast<T>(wrapping(x) + wrapping(y)); });
    case kSub: return loop([](T x, T y) { return subtract(x, y); });
    case kMul: return loop([](T x, T y) { return static_cast<T>(wrapping(x) * wrapping(y)); });
    case kSquaredDifference: return loop([](T x, T y) { return square(subtract(x, y)); });
    case kMod: return loop([](T x, T y) { return remainder_of(x, y); });
    case kFloorMod: return loop([](T x, T y) { return floor_mod(x, y); });
    case kMaximum: return loop([](T x, T y) { return std::isnan(y) ? y : std::max(x, y); });
    case kMinimum: return loop([](T x, T y) { return std::isnan(y) ? y : std::min(x, y); });
    case kClip: return loop([](T x, T low, T high) { return std::max(std::min(x, high), low); });
    case kEqual: return loop([](T x, T y) { return x == y; });
    case kNotEqual: return loop([](T x, T y) { return x != y; });
    case kLess: return loop([](T x, T y) { return x < y; });
    case kLessEqual: return loop([](T x, T y) { return x <= y; });
    default: return nullptr;
  }
}

// As in TensorFlow, a shift by too much or too little is one by the nearest amount that is allowed.
template <class T>
T shift_amount(T amount) {
  return std::clamp<T>(amount, 0, 8 * sizeof(T) - 1);
}

template <class T>
simd::Loop integer_loop(Elementwise function) {
  const auto loop = [](auto f) { return plain_loop<T>(f); };
  if constexpr (std::is_signed_v<T>) {
    if (function == kAbs) return loop([](T x) { return x < 0 ? negate(x) : x; });
    if (function == kSign) return loop([](T x) { return std::clamp<T>(x, -1, 1); });
    if (function == kPow) return loop([](T x, T y) { return integer_power(x, y); });
  }
  switch (function) {
    // TensorFlow's kernel gives zeros for integers. tf.round() never emits the op for them.
    case kRound: return loop([](T /*x*/) { return T{0}; });
    case kInvert: return loop([](T x) { return static_cast<T>(~x); });
    case kBitwiseAnd: return loop([](T x, T y) { return static_cast<T>(x & y); });
    case kBitwiseOr: return loop([](T x, T y) { return static_cast<T>(x | y); });
    case kBitwiseXor: return loop([](T x, T y) { return static_cast<T>(x ^ y); });
    case kLeftShift:
      return loop([](T x, T y) { return static_cast<T>(wrapping(x) << shift_amount(y)); });
    case kRightShift: return loop([](T x, T y) { return static_cast<T>(x >> shift_amount(y)); });
    case kDiv: return loop([](T x, T y) { return quotient(x, y); });
    case kFloorDiv:
      return loop([](T x, T y) {
        return static_cast<T>(quotient(x, y) - (rounded_up(remainder_of(x, y), y) ? 1 : 0));
      });
    default: return number_loop<T>(function);
  }
}

simd::Loop double_loop(Elementwise function) {
  using T = double;
  const auto loop = [](auto f) { return plain_loop<T>(f); };
  switch (function) {
    case kAbs: return loop([](T x) { return std::abs(x); });
    case kSign: return loop([](T x) { return x > 0 ? 1 : x < 0 ? -1 : std::abs(x); });
    case kSqrt: return loop([](T x) { return std::sqrt(x); });
    case kRsqrt: return loop([](T x) { return 1 / std::sqrt(x); });
    case kReciprocal: return loop([](T x) { return 1 / x; });
    case kExp: return loop([](T x) { return std::exp(x); });
    case kExpm1: return loop([](T x) { return std::expm1(x); });
    case kLog: return loop([](T x) { return std::log(x); });
    case kLog1p: return loop([](T x) { return std::log1p(x); });
    case kSin: return loop([](T x) { return std::sin(x); });
    case kCos: return loop([](T x) { return std::cos(x); });
    case kAtan: return loop([](T x) { return std::atan(x); });
    case kErf: return loop([](T x) { return std::erf(x); });
    case kErfc: return loop([](T x) { return std::erfc(x); });
    case kFloor: return loop([](T x) { return std::floor(x); });
    case kCeil: return loop([](T x) { return std::ceil(x); });
    case kRound: return loop([](T x) { return std::nearbyint(x); });
    case kIsNan: return loop([](T x) { return std::isnan(x); });
    case kIsInf: return loop([](T x) { return std::isinf(x); });
    case kIsFinite: return loop([](T x) { return std::isfinite(x); });
    case kElu: return loop([](T x) { return x < 0 ? std::expm1(x) : x; });
    case kSelu:
      return loop(
          [](T x) { return x < 0 ? kSeluNegativeScale<T> * std::expm1(x) : kSeluScale<T> * x; });
    case kSigmoid: return loop([](T x) { return 1 / (1 + std::exp(-x)); });
    case kTanh: return loop([](T x) { return std::tanh(x); });
    case kSoftplus:
      return loop([](T x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); });
    case kSoftsign: return loop([](T x) { return x / (std::abs(x) + 1); });
    case kLeakyRelu: return loop([](T x, T y) { return x > 0 ? x : x * y; });
    case kDiv: return loop([](T x, T y) { return x / y; });
    case kDivNoNan: return loop([](T x, T y) { return y == 0 ? 0 : x / y; });
    case kFloorDiv: return loop([](T x, T y) { return std::floor(x / y); });
    case kPow: return loop([](T x, T y) { return std::pow(x, y); });
    case kAtan2: return loop([](T y, T x) { return std::atan2(y, x); });
    default: return number_loop<T>(function);
  }
}

simd::Loop bool_loop(Elementwise function) {
  using T = StoredBool;
  if (function == kEqual) return plain_loop<T>([](T x, T y) { return !x == !y; });
  if (function == kNotEqual) return plain_loop<T>([](T x, T y) { return !x != !y; });
  return nullptr;
}

simd::Loop string_loop(Elementwise function) {
  using T = std::string_view;
  if (function == kEqual) return plain_loop<T>([](T x, T y) { return x == y; });
  if (function == kNotEqual) return plain_loop<T>([](T x, T y) { return x != y; });
  return nullptr;
}

void repeat_bytes(void* to, const void* from, size_t blocks, size_t bytes, size_t times) {
  auto* out = static_cast<uint8_t*>(to);
  const auto* in = static_cast<const uint8_t*>(from);
  const size_t total = bytes * times;
  for (size_t block = 0; block < blocks; ++block, in += bytes, out += total) {
    if (bytes == 1) {
      std::memset(out, *in, times);
      continue;
    }
    std::memcpy(out, in, bytes);
    for (size_t done = bytes; done < total; done *= 2) {
      std::memcpy(out + done, out, std::min(done, total - done));
    }
  }
}

}  // namespace

simd::Loop find_loop(Elementwise function, DType operand, DType result) {
  if (const simd::Loop loop = simd::vector_loop(function, operand, result)) return loop;
  if (function == kCopy || function == kSelect) return move_loop(function, size_of(operand));
  if (function == kCast) return plain_cast(operand, result);
  if (const simd::Loop loop = special_loop(function, operand)) return loop;
  switch (operand) {
    case DType::kComplex64: return function == kComplex ? nullptr : complex_loop(function);
    case DType::kFloat32:
      if (function == kComplex) return complex_loop(function);
      if (function == kMod) {
        return plain_loop<float>([](float x, float y) { return remainder_of(x, y); });
      }
      if (function != kFloorMod) return nullptr;
      return plain_loop<float>([](float x, float y) { return floor_mod(x, y); });
    case DType::kFloat64: return double_loop(function);
    case DType::kInt32: return integer_loop<int32_t>(function);
    case DType::kInt64: return integer_loop<int64_t>(function);
    case DType::kUInt8: return integer_loop<uint8_t>(function);
    case DType::kUInt32: return integer_loop<uint32_t>(function);
    case DType::kUInt64: return integer_loop<uint64_t>(function);
    case DType::kString: return string_loop(function);
    case DType::kBool: return bool_loop(function);
    default: return nullptr;
  }
}

double cost_of(Elementwise function, DType operand) {
  if (function == kFloorMod || function == kMod || can_fail(function, operand)) return 4;
  if (function >= kTan && function <= kBesselI1e) return 20;
  const double plain = size_of(operand) == 4 || operand == DType::kBool ? 1 : 12;
  // clang-format off
  switch (function) {
    case kSin: case kCos: case kPow:
      return 1.0 * plain;
    case kExp: case kExpm1: case kLog: case kLog1p: case kAtan: case kAtan2: case kErf: case kErfc:
    case kElu: case kSelu: case kSigmoid: case kTanh: case kSoftplus: case kRsqrt:
      return 0.3 * plain;
    default:
      return 0.05 * plain;
  }
  // clang-format on
}

simd::Repeat find_repeat(DType dtype) {
  return size_of(dtype) % 4 == 0 ? simd::repeat_words() : repeat_bytes;
}

}  // namespace treadle
