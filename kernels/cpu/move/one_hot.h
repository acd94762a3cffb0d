#pragma once

#include <memory>

#include "kernels/ops/lowering/lowering.h"

namespace treadle {

// Its inputs are indices along `axis` of the result, the value for those places, and the value for
// all others. An index out of range marks no place.
std::unique_ptr<Kernel> make_one_hot_kernel(const TensorType& result, int axis, DType index_type);

}  // namespace treadle
