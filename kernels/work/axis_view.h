#pragma once

#include <cstdint>

#include "treadle/shape.h"

namespace treadle {

// A tensor seen as [outer, length, inner], where `length` stands for the axes in [first, last).
struct AxisView {
  AxisView(const Shape& shape, int first, int last)
      : outer(shape.slice(0, first).elements()),
        length(shape.slice(first, last).elements()),
        inner(shape.slice(last, shape.rank()).elements()) {}
  AxisView(const Shape& shape, int axis) : AxisView(shape, axis, axis + 1) {}

  int64_t outer;
  int64_t length;
  int64_t inner;
};

}  // namespace treadle
