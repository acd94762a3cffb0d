// The geometry of a sliding window, shared by convolution and pooling.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "graph/base/interval.h"

namespace treadle {

// Those i in [0, count) for which first + i * step lies in [0, limit). `step` is positive.
inline Interval steps_within(int64_t first, int64_t step, int64_t count, int64_t limit) {
  const auto steps_to = [&](int64_t bound) {
    const int64_t gap = std::max<int64_t>(bound - first, 0);
    return std::min(count, step == 1 ? gap : (gap + step - 1) / step);
  };
  return {steps_to(0), steps_to(limit)};
}

// One spatial axis. The default is an axis that is not there.
struct WindowAxis {
  int64_t input = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  // before the input
  int64_t output = 1;

  // The input position that a tap of an output reads. Outside [0, input) it is padding.
  int64_t source(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - pad;
  }

  // The taps of one output that read no padding.
  Interval taps_inside(int64_t position) const {
    return steps_within(source(position, 0), dilation, taps, input);
  }
};

// Depth, height and width. An op of fewer spatial axes uses the last ones.
inline constexpr int kWindowAxes = 3;
using Window = std::array<WindowAxis, kWindowAxes>;

}  // namespace treadle
