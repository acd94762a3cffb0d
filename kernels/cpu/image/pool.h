// Pooling in up to three dimensions, and its gradients, on float32 with the channels last.
#pragma once

#include <cstdint>
#include <memory>

#include "kernels/cpu/base/kernel.h"
#include "kernels/simd/pool.h"
#include "kernels/ops/lowering/window.h"

namespace treadle {

// Every window must hold at least one pixel of the input.
struct PoolGeometry {
  int64_t batch = 0;
  Window window;
  int64_t channels = 0;
};

// See simd::Pooling for the operands, and simd::PoolBoxes for `constant`.
std::unique_ptr<Kernel> make_pool_kernel(simd::Pooling pooling, const PoolGeometry& geometry,
                                         float constant = 0);

}  // namespace treadle
