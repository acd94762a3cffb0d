#pragma once

#include <cstdint>

#include <algorithm>
#include "kernels/work/epilogue.h"
#include "kernels/work/window.h"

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
  // Unless it is 0, the positions of the target lie this many elements apart, in a wider tensor.
  int64_t target_pitch = 0;
};

// So that the innermost axis, along which every kernel works best, is one that has some positions.
inline ConvGeometry with_idle_axes_first(ConvGeometry geometry) {
  Window& window = geometry.window;
  const auto idle = [](const WindowAxis& axis) {
    return axis.input == 1 && axis.output == 1 && axis.taps == 1 && axis.pad == 0;
  };
  for (auto* axis = window.begin(); axis != window.end(); ++axis) {
    if (!idle(*axis)) continue;
    *axis = {};
    std::rotate(window.begin(), axis, axis + 1);
  }
  return geometry;
}

// A convolution computes its target from its source: forward the output from the input, backward
// the input's gradient from the output's.
enum class Direction : uint8_t { kForward, kBackward };

namespace work {

// Of float32. No operand is empty.
struct Convolution {
  enum class Result : uint8_t {
    kOutput,          // from the input and the filter
    kInputGradient,   // from the output's gradient and the filter
    kFilterGradient,  // from the input and the output's gradient
  };

  ConvGeometry geometry;
  Result result = Result::kOutput;
  Epilogue epilogue;
  bool sparse_input = false;  // a hint: many elements of the first input are likely to be zero
};

}  // namespace work
}  // namespace treadle
