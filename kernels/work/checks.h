// Work that has no output, and exists to throw Error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/base/tensor_type.h"

namespace treadle::work {

// Fails if its first input is false, and shows `shown` elements of each other, or all if negative.
struct Assert {
  std::vector<TensorType> inputs;
  int64_t shown;
};

// Fails unless all of `count` bools are true.
struct RequireAll {
  int64_t count;
  std::string message;
};

}  // namespace treadle::work
