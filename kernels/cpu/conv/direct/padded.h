#pragma once

#include "kernels/cpu/conv/direct/convolve.h"

namespace treadle {

// `plain` is what make_convolve_kernel() gave, forward. It treats each way in which a window hangs
// over an edge by itself. If the image is so small that this costs more than a copy of it in a
// margin of zeros, the kernel that is returned makes that copy.
std::unique_ptr<ConvolveKernel> padded_if_cheaper(std::unique_ptr<ConvolveKernel> plain,
                                                  const ConvGeometry& geometry,
                                                  const Epilogue& epilogue);

}  // namespace treadle
