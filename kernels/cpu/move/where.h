#pragma once

#include <memory>

#include "kernels/cpu/base/kernel.h"
#include "treadle/shape.h"

namespace treadle {

// From bools of this shape to a Box with the coordinates of the true ones, as int64 [count, rank].
std::unique_ptr<Kernel> make_where_kernel(const Shape& shape);

}  // namespace treadle
