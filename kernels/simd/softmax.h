// The micro-kernel of Softmax and LogSoftmax, in float32.
#pragma once

#include <cstdint>

#include "kernels/simd/reduce.h"

namespace treadle::simd {

// Rows that are few enough to stay in the cache over several passes.
struct SoftmaxRows {
  int64_t count;
  int64_t length;
  bool logarithm;
  ReduceFunction max;  // both for a stride of 1
  ReduceFunction sum;

  // Three arrays, each with room for a whole vector past its end.
  static constexpr int64_t padded(int64_t size) { return (size / 16 + 2) * 16; }
  constexpr int64_t scratch_size() const { return 2 * padded(count * length) + padded(count); }
};

// `out` may be `in`.
using SoftmaxFunction = void (*)(const SoftmaxRows& rows, const float* in, float* out,
                                 float* scratch);

SoftmaxFunction softmax_function();

}  // namespace treadle::simd
