// The general matrix product: register tiles of the output, whose vectors lie along its columns.
#pragma once

#include <memory>

#include "kernels/cpu/base/kernel.h"
#include "kernels/cpu/matmul/blocking.h"

namespace treadle {

// Its inputs are the two operands, and its output is [partitions, batch, m, n]. Only a product of
// one partition may have an epilogue.
KernelPtr make_tiled_matmul(const work::Matmul& work, const MatmulBlocking& blocking,
                            const simd::MatmulMicrokernels& microkernels);

}  // namespace treadle
