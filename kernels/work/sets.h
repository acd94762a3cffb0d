// Work that sorts elements into groups. Floats are equal as numbers are, and strings by their
// bytes.
#pragma once

#include <cstdint>

#include "graph/base/tensor_type.h"

namespace treadle::work {

// From rows and an int32 part for each, to the rows of each part in their order. Shapes are
// dynamic.
struct Partition {
  TensorType row;
  int64_t rows;
  int parts;
};

// To the distinct slices along `axis` in the order that they first come, the place of each slice
// among those, and perhaps how often each comes. Shapes are dynamic.
struct Unique {
  TensorType input;
  int axis;
  DType index_type;
  bool counts;
};

// From two vectors to the elements of the first that the second lacks, and their indices. Shapes
// are dynamic.
struct Difference {
  DType dtype;
  int64_t size;
  int64_t removed;
  DType index_type;
};

// From sorted rows [rows, length] and values [rows, count], to the int64 place where each would go.
struct Search {
  DType dtype;
  int64_t rows;
  int64_t length;
  int64_t count;
  bool after_equals;
};

}  // namespace treadle::work
