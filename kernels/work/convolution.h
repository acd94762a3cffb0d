#pragma once

#include <cstdint>

#include "kernels/ops/lowering/window.h"

namespace treadle {

// The sizes of a convolution, which its two gradients share. The input and the output are
// [batch, spatial axes..., channels], and the filter is [taps..., in_channels / groups,
// out_channels].
struct ConvGeometry {
  int64_t batch = 1;
  Window window;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;
};

// A convolution computes its target from its source: forward the output from the input, backward
// the input's gradient from the output's.
enum class Direction : uint8_t { kForward, kBackward };

}  // namespace treadle
