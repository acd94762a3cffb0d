// The ways to compute a matrix product. The inputs of each are the two operands.
#pragma once

#include "kernels/cpu/base/kernel.h"
#include "kernels/cpu/matmul/blocking.h"
#include "kernels/work/backend.h"

namespace treadle {

// In register tiles of the output, whose vectors lie along its columns. The output is [partitions,
// batch, m, n]. Only a product of one partition may have an epilogue.
KernelPtr make_tiled_matmul(const work::Matmul& work, const MatmulBlocking& blocking,
                            const simd::MatmulMicrokernels& microkernels);

// As dot products, whose vectors lie along the depth. The left operand is not transposed. It serves
// where tiles would leave most lanes empty, or would transpose an operand only to read it once.
KernelPtr make_dot_matmul(const MatmulGeometry& geometry,
                          const simd::MatmulMicrokernels& microkernels);
bool prefers_dots(const MatmulGeometry& geometry, const simd::MatmulMicrokernels& microkernels);

// By Strassen's identities, for one large product of integers whose operands are not transposed.
KernelPtr make_strassen_matmul(const MatmulGeometry& geometry,
                               const simd::MatmulMicrokernels& microkernels);
bool prefers_strassen(const MatmulGeometry& geometry);

// For a product whose algorithm has no place for its epilogue. Fusion gives such a one none, but a
// later pass may leave it with fewer rows, and so with another algorithm.
KernelPtr make_matmul_then_epilogue(const work::Matmul& work, const KernelOptions& options);

bool gains_from_bfloat16(const work::Matmul& work);

}  // namespace treadle
