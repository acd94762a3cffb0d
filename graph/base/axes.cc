#include "graph/base/axes.h"

#include <algorithm>

#include "graph/base/fail.h"

namespace treadle {

Shape with_axis(const Shape& shape, int axis, int64_t size) {
  Shape result = shape.slice(0, axis);
  result.push_back(size);
  result.append(axes_from(shape, axis));
  return result;
}

Shape without_axis(const Shape& shape, int axis) {
  Shape result = shape.slice(0, axis);
  result.append(axes_from(shape, axis + 1));
  return result;
}

Shape squeezed_shape(const Shape& shape, std::span<const int64_t> axes) {
  const int rank = shape.rank();
  std::array<bool, Shape::kMaxRank> named{};
  for (const int64_t given : axes) {
    if (given < -rank || given >= rank) fail("axis {} is out of range for rank {}", given, rank);
    const auto axis = static_cast<int>(given < 0 ? given + rank : given);
    if (shape[axis] != 1) fail("axis {} of shape {} does not have size 1", given, shape);
    named[axis] = true;
  }
  Shape squeezed;
  for (int axis = 0; axis < rank; ++axis) {
    if (axes.empty() ? shape[axis] != 1 : !named[axis]) squeezed.push_back(shape[axis]);
  }
  return squeezed;
}

Shape concatenated_shape(const Shape& a, const Shape& b, int axis) {
  if (a.rank() != b.rank() || !std::equal(a.begin(), a.begin() + axis, b.begin()) ||
      !std::equal(a.begin() + axis + 1, a.end(), b.begin() + axis + 1)) {
    fail("shapes {} and {} must agree except along axis {}", a, b, axis);
  }
  Shape result = a;
  result.set(axis, a[axis] + b[axis]);
  return result;
}

int64_t padded_size(int64_t size, int64_t before, int64_t after) {
  if (std::min(before, after) < 0) fail("margins of {} and {} must not be negative", before, after);
  if (std::max(before, after) > Shape::kMaxElements) {
    fail("margins of {} and {} are too large for any memory", before, after);
  }
  return before + size + after;
}

}  // namespace treadle
