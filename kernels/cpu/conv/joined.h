// A convolution of two tensors that are concatenated along their channels, as at a U-Net's skip
// connections. It reads both where they lie.
#pragma once

#include "kernels/cpu/base/kernel.h"
#include "kernels/work/backend.h"

namespace treadle {

// Null unless the pipeline is such a concatenation of equal halves, and a convolution that takes
// Winograd's shortcut. Others run in bands, where the copy stays in the cache.
KernelPtr joined_convolution(const work::Pipeline& pipeline, const KernelOptions& options);

// Its inputs are as in source_parts.h. Null unless that shortcut is the choice for a whole source.
KernelPtr convolve_halves(const work::Convolution& work, const KernelOptions& options);

}  // namespace treadle
