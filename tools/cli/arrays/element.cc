#include "tools/cli/arrays/element.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "tools/cli/base/fail.h"

namespace treadle::cli {
namespace {

static_assert(std::numeric_limits<Number>::digits >= 64);

template <class T>
struct Native {
  static constexpr size_t kSize = sizeof(T);
  static constexpr bool kFloating = std::is_floating_point_v<T>;

  static Number load(const std::byte* element) {
    T value;
    std::memcpy(&value, element, kSize);
    return value;
  }
  static void store(Number value, std::byte* element) {
    if constexpr (!kFloating) {
      value = std::clamp<Number>(value, std::numeric_limits<T>::min(),  //
                                 std::numeric_limits<T>::max());
    }
    const auto narrow = static_cast<T>(value);
    std::memcpy(element, &narrow, kSize);
  }
};

// A file may hold any byte where C++ allows only 0 and 1.
struct Boolean : Native<bool> {
  static Number load(const std::byte* element) { return *element == std::byte{0} ? 0 : 1; }
};

// A 16-bit float in the IEEE layout: sign, exponent, then `kFractionBits`.
template <int kFractionBits>
struct ShortFloat {
  static constexpr size_t kSize = 2;
  static constexpr bool kFloating = true;
  static constexpr int kSign = 0x8000;
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kInfinity = kSign - kOne;
  static constexpr int kBias = kInfinity / kOne / 2;

  static Number load(const std::byte* element) {
    const auto bits = static_cast<int>(Native<uint16_t>::load(element));
    const int magnitude = bits & ~kSign;
    if (magnitude > kInfinity) return std::numeric_limits<Number>::quiet_NaN();
    const int exponent = std::max(magnitude / kOne, 1);  // subnormals share the lowest
    const Number significand = magnitude - (exponent - 1) * kOne;
    const Number value = magnitude == kInfinity
                             ? std::numeric_limits<Number>::infinity()
                             : std::ldexp(significand, exponent - kBias - kFractionBits);
    return bits == magnitude ? value : -value;
  }

  static void store(Number value, std::byte* element) {
    int magnitude = std::isnan(value) ? kInfinity + kOne / 2 : kInfinity;
    if (std::isfinite(value)) {
      const int power = std::max(std::ilogb(value), 1 - kBias);
      const auto significand = std::lrint(std::ldexp(std::abs(value), kFractionBits - power));
      // A significand that rounds up to twice kOne carries into the exponent.
      magnitude = std::min((power + kBias - 1) * kOne + static_cast<int>(significand), kInfinity);
    }
    Native<uint16_t>::store(magnitude | (std::signbit(value) ? kSign : 0), element);
  }
};

template <class Format>
constexpr ElementType entry(std::string_view name, std::string_view code,
                            std::optional<DType> dtype = {}) {
  return {name, code, dtype, Format::kSize, Format::kFloating, &Format::load, &Format::store};
}

constexpr std::array kElementTypes = {
    entry<Boolean>("bool", "b1", DType::kBool),
    entry<Native<int8_t>>("int8", "i1", DType::kInt8),
    entry<Native<int16_t>>("int16", "i2", DType::kInt16),
    entry<Native<int32_t>>("int32", "i4", DType::kInt32),
    entry<Native<int64_t>>("int64", "i8", DType::kInt64),
    entry<Native<uint8_t>>("uint8", "u1", DType::kUInt8),
    entry<Native<uint16_t>>("uint16", "u2", DType::kUInt16),
    entry<Native<uint32_t>>("uint32", "u4"),
    entry<Native<uint64_t>>("uint64", "u8"),
    entry<ShortFloat<10>>("float16", "f2", DType::kFloat16),
    // NumPy has no bfloat16, and saves that of ml_dtypes as two raw bytes.
    entry<ShortFloat<7>>("bfloat16", "V2", DType::kBFloat16),
    entry<Native<float>>("float32", "f4", DType::kFloat32),
    entry<Native<double>>("float64", "f8", DType::kFloat64),
    entry<Native<long double>>("longdouble", "f16"),
};

}  // namespace

const ElementType& element_type(DType dtype) {
  const auto* type = std::ranges::find(kElementTypes, dtype, &ElementType::dtype);
  if (type == kElementTypes.end()) fail("a {} can be neither fed nor fetched", name_of(dtype));
  return *type;
}

const ElementType* find_element_type(std::string_view code) {
  const auto* type = std::ranges::find(kElementTypes, code, &ElementType::code);
  return type == kElementTypes.end() ? nullptr : type;
}

}  // namespace treadle::cli
