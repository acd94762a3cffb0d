#pragma once

#include <memory>

#include "kernels/cpu/conv/direct/convolve.h"

namespace treadle {

// For depthwise filters, small groups and few channels. Null if it does not apply, or would cost
// `limit` or more.
std::unique_ptr<ConvolveKernel> sliding_convolve(const ConvGeometry& geometry, Direction direction,
                                                 const Epilogue& epilogue, double limit);

}  // namespace treadle
