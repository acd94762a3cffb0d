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

// An element's place in the result of `first` is a number whose digits are its indices along the
// axes of that. So each loop here has to count in one digit, and their sums must never carry.
std::optional<CopyGeometry> CopyGeometry::after(const CopyGeometry& first) const {
  const CopyGeometry inner = first.collapsed();
  const auto digits = std::span(inner.axes).first(inner.rank);
  if (inner.to != 0) return std::nullopt;
  CopyGeometry both{inner.from, to};
  std::array<int64_t, kMaxAxes> lowest{};
  for (int64_t i = inner.rank - 1, unit = 1; i >= 0; unit *= digits[i--].size) {
    if (digits[i].to != unit) return std::nullopt;
    lowest[i] = from / digits[i].to % digits[i].size;
    both.from += lowest[i] * digits[i].from;
  }
  std::array<int64_t, kMaxAxes> highest = lowest;
  for (CopyAxis axis : std::span(axes).first(rank)) {
    if (axis.size == 1) axis.from = 0;
    for (bool is_done = false; !is_done;) {
      if (both.rank == kMaxAxes) return std::nullopt;
      const int64_t step = std::abs(axis.from);
      const auto digit = std::ranges::find_if(digits, [&](auto& each) { return each.to <= step; });
      if (digit == digits.end()) {
        both.add(axis);  // it stays where it is
        break;
      }
      const int64_t size = std::min(axis.size, (digit->size * digit->to + step - 1) / step);
      if (step % digit->to != 0 || axis.size % size != 0 || size == 1) return std::nullopt;
      const int64_t count = axis.from / digit->to;
      (count < 0 ? lowest : highest)[digit - digits.begin()] += (size - 1) * count;
      both.add({size, count * digit->from, axis.to});
      axis = {axis.size / size, axis.from * size, axis.to * size};
      is_done = axis.size == 1;
    }
  }
  for (int i = 0; i < inner.rank; ++i) {
    if (lowest[i] < 0 || highest[i] >= digits[i].size) return std::nullopt;
  }
  return both;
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
