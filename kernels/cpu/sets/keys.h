// Elements of any plain type, as the keys of a hash table.
#pragma once

#include <cstddef>
#include <cstdint>

#include "treadle/dtype.h"

namespace treadle {

// Floats are equal as numbers are: NaN to nothing, and the two zeros to each other. Strings are
// equal by their bytes.
struct KeyType {
  explicit KeyType(DType dtype);

  size_t size;
  bool (*equal)(const std::byte* a, const std::byte* b);
  uint64_t (*hash)(const std::byte* key);  // its high bits are the well mixed ones
};

}  // namespace treadle
