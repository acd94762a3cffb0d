#pragma once

#include <memory>

#include "kernels/cpu/conv/direct/convolve.h"

namespace treadle {

// Forward, for a few channels on both sides. Null if it does not apply, or would cost `limit` or
// more.
std::unique_ptr<ConvolveKernel> stacked_convolve(const ConvGeometry& geometry,
                                                 const Epilogue& epilogue, double limit);

}  // namespace treadle
