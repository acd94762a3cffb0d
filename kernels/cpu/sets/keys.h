// Elements of any plain type, as the keys of a hash table.
#pragma once

#include <cstddef>
#include <cstdint>

#include "treadle/dtype.h"

namespace treadle {

// Floats are equal as numbers are: NaN to nothing, and the two zeros to each other. Strings are
// equal by their bytes.
struct KeyType {
  // TensorFlow hashes a 16-bit float by its bits unless it is part of a longer key, so that its two
  // zeros differ.
  explicit KeyType(DType dtype, bool is_part = false);

  size_t size;
  bool (*equal)(const std::byte* a, const std::byte* b);
  uint64_t (*hash)(const std::byte* key);  // its high bits are the well mixed ones
};

}  // namespace treadle
