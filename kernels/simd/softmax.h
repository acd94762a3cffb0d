// The micro-kernel of Softmax and LogSoftmax, in float32.
#pragma once

#include <cstdint>

namespace treadle::simd {

// Rows that are few enough to stay in the cache over several passes.
struct SoftmaxRows {
  // Shorter rows would leave lanes idle, and are transposed: each lane then takes a row.
  static constexpr int64_t kLeastLong = 16;

  int64_t count;
  int64_t length;
  bool logarithm;

  constexpr int64_t padded_count() const { return (count + 15) / 16 * 16; }
  constexpr int64_t scratch_size() const {
    return padded_count() * (length < kLeastLong ? length : 2);
  }
};

// `out` may be `in`.
using SoftmaxFunction = void (*)(const SoftmaxRows& rows, const float* in, float* out,
                                 float* scratch);

SoftmaxFunction softmax_function();

}  // namespace treadle::simd
