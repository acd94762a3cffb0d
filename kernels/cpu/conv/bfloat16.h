#pragma once

#include "kernels/cpu/base/kernel.h"
#include "kernels/work/convolution.h"

namespace treadle {

// Forward, with both operands rounded to bfloat16 and the sums in float32. Null if the CPU has no
// instruction for that, if it does not apply, or if it would cost `limit` or more.
KernelPtr bfloat16_convolve(const ConvGeometry& geometry, const Epilogue& epilogue,
                            bool sparse_input, double limit);

}  // namespace treadle
