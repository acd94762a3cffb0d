#pragma once

#include <cstddef>

#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle {

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  size_t bytes() const { return static_cast<size_t>(shape.elements()) * size_of(dtype); }
  friend bool operator==(const TensorType&, const TensorType&) = default;
};

}  // namespace treadle
