#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "treadle/export.h"

namespace treadle {

// The type of a tensor's elements. TensorFlow's quantized types read as the integers they store.
enum class DType : uint8_t {
  kFloat32,
  kFloat64,
  kInt32,
  kInt64,
  kBool,
  kUInt8,
  // Each op computes these in float32, and rounds its result.
  kFloat16,
  kBFloat16,
  // These are stored, moved and cast. Few ops compute in them.
  kInt8,
  kInt16,
  kUInt16,
  kUInt32,
  kUInt64,
  kComplex64,
  // Each element is a std::string_view. Tensor::of, clone and a fetch copy the characters.
  kString,
  // These exist only inside a graph, and can be neither fed nor fetched.
  kList,      // TensorFlow's variant: a tensor list, which is a value
  kResource,  // the handle of something that steps change in place: a TensorArray
};

// NumPy's name for the type, such as "float32".
TREADLE_API std::string_view name_of(DType dtype);

// Bytes per element.
constexpr size_t size_of(DType dtype) {
  switch (dtype) {
    case DType::kBool:
    case DType::kUInt8:
    case DType::kInt8: return 1;
    case DType::kFloat16:
    case DType::kBFloat16:
    case DType::kInt16:
    case DType::kUInt16: return 2;
    case DType::kFloat32:
    case DType::kUInt32:
    case DType::kInt32: return 4;
    case DType::kFloat64:
    case DType::kComplex64:
    case DType::kUInt64:
    case DType::kInt64: return 8;
    case DType::kString: return sizeof(std::string_view);
    case DType::kList:
    case DType::kResource: break;
  }
  return 0;
}

// Whether a value of this type is one object, and no array of plain bytes.
constexpr bool is_object(DType dtype) { return dtype == DType::kList || dtype == DType::kResource; }

constexpr bool is_floating(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kFloat16 ||
         dtype == DType::kBFloat16;
}

constexpr bool is_integer(DType dtype) {
  return dtype == DType::kInt32 || dtype == DType::kInt64 || dtype == DType::kUInt8 ||
         dtype == DType::kInt8 || dtype == DType::kInt16 || dtype == DType::kUInt16 ||
         dtype == DType::kUInt32 || dtype == DType::kUInt64;
}

// The bits of the two 16-bit floats, for which C++20 has no type.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// Laid out as std::complex<float> is.
struct Complex64 {
  float real;
  float imag;
};

// The DType whose elements are T.
template <class T>
constexpr DType dtype_of() {
  // NOLINTBEGIN(readability-braces-around-statements): a table
  // clang-format off
  if constexpr (std::is_same_v<T, float>) return DType::kFloat32;
  else if constexpr (std::is_same_v<T, double>) return DType::kFloat64;
  else if constexpr (std::is_same_v<T, int32_t>) return DType::kInt32;
  else if constexpr (std::is_same_v<T, int64_t>) return DType::kInt64;
  else if constexpr (std::is_same_v<T, bool>) return DType::kBool;
  else if constexpr (std::is_same_v<T, uint8_t>) return DType::kUInt8;
  else if constexpr (std::is_same_v<T, Float16>) return DType::kFloat16;
  else if constexpr (std::is_same_v<T, BFloat16>) return DType::kBFloat16;
  else if constexpr (std::is_same_v<T, int8_t>) return DType::kInt8;
  else if constexpr (std::is_same_v<T, int16_t>) return DType::kInt16;
  else if constexpr (std::is_same_v<T, uint16_t>) return DType::kUInt16;
  else if constexpr (std::is_same_v<T, uint32_t>) return DType::kUInt32;
  else if constexpr (std::is_same_v<T, uint64_t>) return DType::kUInt64;
  else if constexpr (std::is_same_v<T, Complex64>) return DType::kComplex64;
  else if constexpr (std::is_same_v<T, std::string_view>) return DType::kString;
  else static_assert(sizeof(T) == 0, "no DType has elements of this type");
  // clang-format on
  // NOLINTEND(readability-braces-around-statements)
}

}  // namespace treadle
