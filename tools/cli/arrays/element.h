// The element types that users' arrays have, which are a few more than a tensor can.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "treadle/dtype.h"

namespace treadle::cli {

// Holds a value of any element type exactly, so a conversion through it rounds once.
using Number = long double;

struct ElementType {
  bool is_text() const { return dtype == DType::kString; }

  std::string_view name;  // NumPy's
  std::string_view code;  // in a .npy header, without the byte order
  std::optional<DType> dtype;
  size_t size;
  bool floating;
  Number (*load)(const std::byte* element);
  // Floats round to the nearest value. Integers, given one out of their range, saturate.
  void (*store)(Number value, std::byte* element);
  // A complex type's `load` gives the real part, and its `store` writes no imaginary one. Its
  // element is two of this type.
  const ElementType* part = nullptr;
};

// NumPy's strings, of bytes and of code points. An element is any number of these, padded with
// zeros, and cannot be loaded or stored.
inline constexpr ElementType kBytes{"string", "S", DType::kString, 1};
inline constexpr ElementType kUnicode{"string", "U", DType::kString, 4};

// Throws Error for lists and resources.
const ElementType& element_type(DType dtype);

// Null if `code` names no number type.
const ElementType* find_element_type(std::string_view code);

}  // namespace treadle::cli
