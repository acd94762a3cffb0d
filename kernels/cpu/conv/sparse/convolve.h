#pragma once

#include <memory>

#include "kernels/cpu/conv/direct/convolve.h"

namespace treadle {

// Forward, for a source of which about half is expected to be zeros. Null if it does not apply, or
// would cost `limit` or more.
std::unique_ptr<ConvolveKernel> sparse_convolve(const ConvGeometry& geometry,
                                                const Epilogue& epilogue, double limit);

}  // namespace treadle
