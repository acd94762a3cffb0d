#include "tools/cli/arrays/element.h"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <bit>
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

template <class T>
struct ShortFloat {
  static constexpr size_t kSize = sizeof(T);
  static constexpr bool kFloating = true;

  static Number load(const std::byte* element) {
    return static_cast<float>(
        std::bit_cast<T>(static_cast<uint16_t>(Native<uint16_t>::load(element))));
  }

  // Eigen takes a float32. Rounding to that towards an odd last bit cannot make a tie where there
  // was none, so the two roundings give what one would.
  static void store(Number value, std::byte* element) {
    auto wide = static_cast<float>(value);
    if (wide != value && std::isfinite(wide) && std::bit_cast<uint32_t>(wide) % 2 == 0) {
      wide = std::nexttoward(wide, value);
    }
    Native<uint16_t>::store(std::bit_cast<uint16_t>(T(wide)), element);
  }
};

template <class Format>
constexpr ElementType entry(std::string_view name, std::string_view code,
                            std::optional<DType> dtype = {}, const ElementType* part = nullptr) {
  return {name, code, dtype, Format::kSize, Format::kFloating, &Format::load, &Format::store, part};
}

template <class T>
struct Pair : Native<T> {
  static constexpr size_t kSize = 2 * sizeof(T);

  static void store(Number value, std::byte* element) {
    Native<T>::store(value, element);
    Native<T>::store(0, element + sizeof(T));
  }
};

constexpr ElementType kFloat32 = entry<Native<float>>("float32", "f4", DType::kFloat32);
constexpr ElementType kFloat64 = entry<Native<double>>("float64", "f8", DType::kFloat64);

constexpr std::array kElementTypes = {
    entry<Boolean>("bool", "b1", DType::kBool),
    entry<Native<int8_t>>("int8", "i1", DType::kInt8),
    entry<Native<int16_t>>("int16", "i2", DType::kInt16),
    entry<Native<int32_t>>("int32", "i4", DType::kInt32),
    entry<Native<int64_t>>("int64", "i8", DType::kInt64),
    entry<Native<uint8_t>>("uint8", "u1", DType::kUInt8),
    entry<Native<uint16_t>>("uint16", "u2", DType::kUInt16),
    entry<Native<uint32_t>>("uint32", "u4", DType::kUInt32),
    entry<Native<uint64_t>>("uint64", "u8", DType::kUInt64),
    entry<ShortFloat<Eigen::half>>("float16", "f2", DType::kFloat16),
    // NumPy has no bfloat16, and saves that of ml_dtypes as two raw bytes.
    entry<ShortFloat<Eigen::bfloat16>>("bfloat16", "V2", DType::kBFloat16),
    kFloat32,
    kFloat64,
    entry<Native<long double>>("longdouble", "f16"),
    entry<Pair<float>>("complex64", "c8", DType::kComplex64, &kFloat32),
    entry<Pair<double>>("complex128", "c16", {}, &kFloat64),
};

}  // namespace

const ElementType& element_type(DType dtype) {
  if (dtype == DType::kString) return kBytes;
  const auto* type = std::ranges::find(kElementTypes, dtype, &ElementType::dtype);
  if (type == kElementTypes.end()) fail("a {} can be neither fed nor fetched", name_of(dtype));
  return *type;
}

const ElementType* find_element_type(std::string_view code) {
  const auto* type = std::ranges::find(kElementTypes, code, &ElementType::code);
  return type == kElementTypes.end() ? nullptr : type;
}

}  // namespace treadle::cli
