#pragma once

#include "cuda/jit/fusion.h"
#include "cuda/kernels/kernels.h"

namespace treadle::cuda {

// For a fusion that leaves nothing to a library.
KernelPtr generated_kernel(const Fusion& fusion, const Setting& setting);

}  // namespace treadle::cuda
