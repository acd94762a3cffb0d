// Shapes with an axis added, removed or lengthened.
#pragma once

#include <cstdint>

#include "treadle/shape.h"

namespace treadle {

inline Shape axes_from(const Shape& shape, int first) { return shape.slice(first, shape.rank()); }

Shape with_axis(const Shape& shape, int axis, int64_t size);
Shape without_axis(const Shape& shape, int axis);

// Without these axes, which must have size 1, or if there are none without all that have.
Shape squeezed_shape(const Shape& shape, std::span<const int64_t> axes);

// Throws Error unless the shapes agree off `axis`.
Shape concatenated_shape(const Shape& a, const Shape& b, int axis);

// Throws Error if an amount is negative, or the sum is too large for a size.
int64_t padded_size(int64_t size, int64_t before, int64_t after);

}  // namespace treadle
