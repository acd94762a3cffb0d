#pragma once

#include <memory>

#include "kernels/cpu/base/kernel.h"
#include "kernels/work/convolution.h"

namespace treadle {

// Computes the filter's gradient, term by term, from the input and the output's gradient.
std::unique_ptr<Kernel> make_filter_gradient_kernel(const ConvGeometry& geometry);

}  // namespace treadle
