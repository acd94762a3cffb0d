#pragma once

#include <memory>

#include "kernels/cpu/conv/direct/convolve.h"

namespace treadle {

// The share of values that are not zero, as far as a plan can know.
inline constexpr double kDensityAfterRelu = 0.55;

// Forward, for a source that is expected to have this density. Null if it does not apply, or
// would cost `limit` or more.
std::unique_ptr<ConvolveKernel> sparse_convolve(const ConvGeometry& geometry,
                                                const Epilogue& epilogue, double limit,
                                                double density = kDensityAfterRelu,
                                                simd::Operands operands = simd::Operands::kFloat32);

}  // namespace treadle
