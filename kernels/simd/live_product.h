// The micro-kernel of a small float32 product whose tiles skip the terms that are zero in all their
// rows. The weights must be finite.
#pragma once

#include <cstdint>

#include "kernels/simd/matmul.h"

namespace treadle::simd {

struct LiveProduct {
  static constexpr int64_t kLeastRows = 3;  // fewer have too few sums to keep the multipliers busy
  static constexpr int64_t kMaxDepth = 256;

  // As MatmulMicrokernels::multiply, for contiguous rows, packed panels that are more than one
  // vector wide, and nothing to accumulate.
  decltype(MatmulMicrokernels::multiply) multiply;
};

LiveProduct live_product();

}  // namespace treadle::simd
