#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "graph/base/dispatch.h"
#include "kernels/cpu/elementwise/plain_loop.h"

namespace treadle {
namespace {

// C++ leaves a float that does not fit its integer undefined. We do as TensorFlow does on x86: it
// becomes the lowest int32 or int64, and a narrower type takes its nearest to that int32.
template <class To, class From>
To convert(From x) {
  if constexpr (std::is_same_v<From, StoredBool>) {
    return static_cast<To>(static_cast<bool>(x));
  } else if constexpr (std::is_floating_point_v<From> && std::is_unsigned_v<To> &&
                       sizeof(To) >= sizeof(uint32_t)) {
    constexpr auto kHalfway = static_cast<From>(0x1p63);
    return static_cast<To>(x >= kHalfway ? convert<int64_t>(x - kHalfway) ^ INT64_MIN
                                         : convert<int64_t>(x));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    using Wide = std::common_type_t<To, int32_t>;
    constexpr Wide kLowest = std::numeric_limits<Wide>::min();
    const Wide wide = std::abs(x) < -static_cast<From>(kLowest) ? static_cast<Wide>(x) : kLowest;
    return static_cast<To>(
        std::clamp<Wide>(wide, std::numeric_limits<To>::min(), std::numeric_limits<To>::max()));
  } else {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  }
}

template <class Visit>
simd::Loop for_native_type(DType dtype, const Visit& visit) {
  return dispatch<float, double, int32_t, int64_t, bool, uint8_t, int8_t, int16_t, uint16_t,
                  uint32_t, uint64_t>(dtype, visit);
}

bool is_native(DType dtype) {
  return is_integer(dtype) || dtype == DType::kBool || (is_floating(dtype) && size_of(dtype) > 2);
}

}  // namespace

simd::Loop plain_cast(DType from, DType to) {
  if (from == DType::kFloat32 && to == DType::kFloat16) {
    return plain_loop<float>([](float x) { return Eigen::half(x); });
  }
  if (from == DType::kComplex64 && is_native(to)) {  // by its real part, as in TensorFlow
    return for_native_type(to, []<class To>(To) {
      return plain_loop<Complex64>([](Complex64 x) { return convert<To>(x.real); });
    });
  }
  if (!is_native(from) || (!is_native(to) && to != DType::kComplex64)) return nullptr;
  return for_native_type(from, [&]<class From>(From) {
    using Stored = std::conditional_t<std::is_same_v<From, bool>, StoredBool, From>;
    if (to == DType::kComplex64) {
      return plain_loop<Stored>([](Stored x) { return Complex64{convert<float>(x), 0}; });
    }
    return for_native_type(to, []<class To>(To) {
      return plain_loop<Stored>([](Stored x) { return convert<To>(x); });
    });
  });
}

}  // namespace treadle
