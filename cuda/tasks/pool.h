#pragma once

#include <limits>

#include "cuda/tasks/window.h"
#include "kernels/work/image.h"

namespace treadle::cuda {

// A thread for each element of the target. See Pooling.
struct PoolTask {
  TREADLE_TASK void operator()(Index i) const {
    if (mends && static_cast<float*>(target)[i] > std::numeric_limits<float>::lowest()) return;
    const Index channel = i % channels;
    float value = pooling == Pooling::kMax ? constant : 0;
    Index pixels = 0;
    Index best = 0;
    const auto visit = [&](Index pixel, int /*tap*/) {
      const Index from = pixel * channels + channel;
      const float x = source[from];
      if (pooling == Pooling::kMax || pooling == Pooling::kArgMax) {
        if (x > value || (pooling == Pooling::kArgMax && pixels == 0)) {
          value = x;
          best = from;
        }
      } else if (is_summed(from, i)) {
        value += x;
      }
      ++pixels;
    };
    if (is_forward(pooling)) {
      walk.for_each_input(i / channels, visit);
    } else {
      walk.for_each_output(i / channels, visit);
    }
    if (pooling == Pooling::kAverage) value /= static_cast<float>(pixels);
    if (pooling == Pooling::kScaledSum) value *= constant;
    if (pooling == Pooling::kArgMax) {
      static_cast<Index*>(target)[i] = best;
    } else {
      static_cast<float*>(target)[i] = value;
    }
  }

  Pooling pooling;
  Walk walk;
  Index channels;
  float constant;
  bool mends = false;  // only the results that are NaN, the lowest float or -inf
  const float* source = nullptr;
  const void* choices = nullptr;
  const float* original = nullptr;
  void* target = nullptr;

 private:
  TREADLE_TASK bool is_summed(Index from, Index to) const {
    if (pooling == Pooling::kRouteToArgMax) {
      return static_cast<const Index*>(choices)[from] == to;
    }
    return pooling != Pooling::kRouteToTies ||
           fabsf(original[to] - static_cast<const float*>(choices)[from]) < kPoolTie;
  }
};

}  // namespace treadle::cuda
