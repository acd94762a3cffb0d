#include "kernels/cpu/sets/keys.h"

#include <cstring>
#include <functional>
#include <string_view>

#include "graph/base/dispatch.h"

namespace treadle {
namespace {

// What decides equality. It is a number's bits, a string, or for complex numbers both parts' bits.
template <class T>
auto identity_of(const std::byte* key) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return *reinterpret_cast<const T*>(key);
  } else if constexpr (std::is_same_v<T, bool>) {
    return uint64_t{*key != std::byte{0}};
  } else if constexpr (std::is_same_v<T, Complex64>) {
    return identity_of<float>(key) << 32 | identity_of<float>(key + sizeof(float));
  } else {
    uint64_t bits = 0;
    std::memcpy(&bits, key, sizeof(T));
    const bool is_negative_zero = bits == uint64_t{1} << (8 * sizeof(T) - 1);
    return is_floating(dtype_of<T>()) && is_negative_zero ? 0 : bits;
  }
}

template <class T>
bool is_nan(const std::byte* key) {
  if constexpr (std::is_same_v<T, Complex64>) {
    return is_nan<float>(key) || is_nan<float>(key + sizeof(float));
  } else if constexpr (std::is_floating_point_v<T>) {
    return __builtin_isnan(*reinterpret_cast<const T*>(key));
  } else if constexpr (is_floating(dtype_of<T>())) {
    return (identity_of<T>(key) & 0x7fff) > (std::is_same_v<T, Float16> ? 0x7c00 : 0x7f80);
  } else {
    return false;
  }
}

}  // namespace

KeyType::KeyType(DType dtype, bool is_part) : size(size_of(dtype)) {
  dispatch<float, double, int32_t, int64_t, std::string_view, bool, uint8_t, int8_t, int16_t,
           uint16_t, uint32_t, uint64_t, Float16, BFloat16, Complex64>(dtype, [&]<class T>(T) {
    equal = [](const std::byte* a, const std::byte* b) {
      return identity_of<T>(a) == identity_of<T>(b) && !is_nan<T>(a);
    };
    if constexpr (is_floating(dtype_of<T>()) && sizeof(T) == 2) {
      if (!is_part) {
        equal = [](const std::byte* a, const std::byte* b) {
          return std::memcmp(a, b, sizeof(T)) == 0 && !is_nan<T>(a);
        };
      }
    }
    hash = [](const std::byte* key) -> uint64_t {
      const auto identity = identity_of<T>(key);
      const uint64_t bits = std::hash<std::remove_const_t<decltype(identity)>>()(identity);
      return (bits ^ bits >> 32) * 0x9e3779b97f4a7c15;
    };
  });
}

}  // namespace treadle
