// Kernels that find the best elements in each row of a tensor. Of equals the first wins, and NaN
// loses to every number.
#pragma once

#include <cstdint>
#include <memory>

#include "kernels/ops/lowering/lowering.h"

namespace treadle {

// From the rows, none empty, and the maximum or minimum of each, to its int64 index.
std::unique_ptr<Kernel> make_locate_kernel(const TensorType& rows, bool maximum);

// From the rows to the `k` largest values of each and their int32 indices. A row of indices has one
// more element, which the kernel works in.
std::unique_ptr<Kernel> make_top_k_kernel(const TensorType& rows, int64_t k, bool sorted);

}  // namespace treadle
