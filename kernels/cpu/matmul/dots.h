// A matrix product as dot products, whose vectors lie along the depth. It serves where tiles would
// leave most lanes empty, or would transpose an operand only to read it once.
#pragma once

#include <memory>

#include "kernels/cpu/base/kernel.h"
#include "kernels/simd/matmul.h"
#include "kernels/work/matmul.h"

namespace treadle {

bool prefers_dots(const MatmulGeometry& geometry, const simd::MatmulMicrokernels& microkernels);

// Its inputs are the two operands, of which the left is not transposed.
KernelPtr make_dot_matmul(const MatmulGeometry& geometry,
                          const simd::MatmulMicrokernels& microkernels);

}  // namespace treadle
