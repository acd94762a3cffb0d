#pragma once

#include "cuda/jit/fusion.h"
#include "cuda/jit/products.h"
#include "cuda/kernels/kernels.h"

namespace treadle::cuda {

// For a fusion with no product.
KernelPtr generated_kernel(const Fusion& fusion, const Setting& setting);
// For a product with nothing after it.
KernelPtr generated_kernel(const OwnProduct& product, const Setting& setting);

}  // namespace treadle::cuda
