// The micro-kernel of work::LayerNorm.
#pragma once

#include <cstdint>

namespace treadle::simd {

// An operand that the work lacks is null. `out` may be `in`.
struct LayerNormRows {
  int64_t count;
  int64_t length;
  bool centres;
  float epsilon;
  const float* in;
  const float* row_scale;
  const float* row_offset;
  const float* scale;
  const float* offset;
  float* out;
};

// A row's bits do not depend on which others come with it.
using LayerNormFunction = void (*)(const LayerNormRows& rows);

LayerNormFunction layer_norm_function();

}  // namespace treadle::simd
