#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/simd/reduce.h"

namespace treadle {

// It may also say no to values so large that their sum overflows.
inline bool all_finite(const float* values, int64_t count) {
  float sum = 0;
  simd::reduce_function(Reducer::kAdd, DType::kFloat32, 1)({1, count}, values, &sum);
  return std::isfinite(sum);
}

}  // namespace treadle
