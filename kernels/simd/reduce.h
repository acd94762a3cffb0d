// Micro-kernels that combine the elements along one axis.
#pragma once

#include <cstdint>

#include "kernels/work/reductions.h"

namespace treadle::simd {

// The most bytes that ReduceBlock::width may span.
inline constexpr int64_t kMaxReduceBytes = 4096;

// out[i * width + c] = the reduction over r of in[(i * length + r) * stride + c]. No size is 0.
struct ReduceBlock {
  int64_t count = 1;   // of i
  int64_t length = 1;  // of r
  int64_t stride = 1;
  int64_t width = 1;   // of c
  double divisor = 1;  // of each floating-point result
};

using ReduceFunction = void (*)(const ReduceBlock& block, const void* in, void* out);

// For blocks of this stride. Null for kMul of bytes, and for types that are not computed in.
ReduceFunction reduce_function(Reducer reducer, DType dtype, int64_t stride);

}  // namespace treadle::simd
