// The kernel of a convolution or of one of its gradients, chosen by shape. No operand is empty.
#pragma once

#include <memory>

#include "kernels/work/convolution.h"
#include "kernels/cpu/base/kernel.h"

namespace treadle {

// Computes the target from the source and the filter, its two inputs.
std::unique_ptr<Kernel> choose_convolve_kernel(const ConvGeometry& geometry, Direction direction);

// Computes the filter's gradient from the input and the output's gradient.
std::unique_ptr<Kernel> choose_filter_gradient_kernel(const ConvGeometry& geometry);

// For tests: plans made from now on take any shortcut that applies, even if it is the slower way.
void force_conv_shortcuts(bool force);

}  // namespace treadle
