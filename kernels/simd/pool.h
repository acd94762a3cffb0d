// The loops of pooling. Each pixel of a target combines a box of a source's pixels. Forward, the
// box is a window. For a gradient it is the outputs whose windows hold the pixel, so that gradients
// gather too, and no two pieces write to the same place.
#pragma once

#include <cstdint>

#include "kernels/work/image.h"

namespace treadle::simd {

// Source and target are [batch, depth, height, width, channels].
struct PoolWindows {
  Window window;
  int64_t channels = 0;
  float constant = 0;  // the factor of kScaledSum, or the least that kMax gives
};

// A part of the target. Pixels are numbered across the batch.
struct PoolPiece {
  int64_t first_pixel, end_pixel;
  int64_t first_channel, end_channel;
};

using PoolFunction = void (*)(const PoolWindows& windows, const PoolPiece& piece,
                              void* const* inputs, void* target);

// For pieces of at least this many channels.
PoolFunction pool_function(Pooling pooling, int64_t channels);

// Runs of elements that lie on a grid in the source.
struct PoolRuns {
  struct Axis {
    int64_t count = 1;
    int64_t stride = 0;
  };

  Axis outer, inner;
  int64_t length;
  float constant;  // the divisor of kAverage, or the least that kMax gives
};

// Combines the runs into one, element by element.
using CombineFunction = void (*)(const PoolRuns& runs, const float* source, float* target);

// For kAverage or kMax.
CombineFunction combine_function(Pooling pooling);

}  // namespace treadle::simd
