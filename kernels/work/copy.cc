#include <algorithm>
#include <cstdlib>
#include <span>

#include "kernels/work/copy.h"

namespace treadle {

Strides strides_of(const Shape& shape) {
  Strides strides{};
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

CopyGeometry CopyGeometry::of(const Shape& shape, const Strides& from, const Strides& to) {
  CopyGeometry geometry;
  for (int axis = 0; axis < shape.rank(); ++axis) geometry.add({shape[axis], from[axis], to[axis]});
  return geometry;
}

int64_t CopyGeometry::elements() const {
  const auto used = std::span(axes).first(rank);
  if (std::ranges::any_of(used, [](const CopyAxis& axis) { return axis.size == 0; })) return 0;
  int64_t elements = 1;
  for (const CopyAxis& axis : used) elements *= axis.size;
  return elements;
}

CopyGeometry CopyGeometry::reversed() const {
  CopyGeometry result{to, from};
  for (int i = 0; i < rank; ++i) result.add({axes[i].size, axes[i].to, axes[i].from});
  return result;
}

CopyGeometry CopyGeometry::collapsed() const {
  CopyGeometry result{from, to};
  for (const CopyAxis& axis : std::span(axes).first(rank)) {
    if (axis.size == 1) continue;
    int place = result.rank++;
    for (; place > 0 && std::abs(result.axes[place - 1].to) < std::abs(axis.to); --place) {
      result.axes[place] = result.axes[place - 1];
    }
    result.axes[place] = axis;
  }
  for (int i = result.rank - 1; i > 0; --i) {
    CopyAxis& inner = result.axes[i];
    const CopyAxis& outer = result.axes[i - 1];
    if (outer.from == inner.from * inner.size && outer.to == inner.to * inner.size) {
      inner.size *= outer.size;
      result.remove(i - 1);
    }
  }
  return result;
}

CopyAxis CopyGeometry::remove(int index) {
  if (index < 0) return {1, 0, 0};
  const CopyAxis axis = axes[index];
  for (--rank; index < rank; ++index) {
    axes[index] = axes[index + 1];
  }
  return axis;
}

}  // namespace treadle
