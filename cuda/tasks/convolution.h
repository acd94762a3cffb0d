// Convolution straight from its definition, for shapes that cuDNN has no fit engine for.
#pragma once

#include "cuda/tasks/window.h"

namespace treadle::cuda {

struct DirectConvolution {
  Walk walk;
  Index in_channels;
  Index out_channels;
  Index group_in;  // channels
  Index group_out;
  Index term_stride;  // in the filter
  Index channel_stride;
  const float* first = nullptr;  // the operands of work::Convolution
  const float* second = nullptr;
  float* result = nullptr;
};

// A thread for each element of the output.
struct ConvolveTask : DirectConvolution {
  TREADLE_TASK void operator()(Index i) const {
    const Index channel = i % out_channels;
    const float* group = first + channel / group_out * group_in;
    float sum = 0;
    walk.for_each_input(i / out_channels, [&](Index pixel, Index tap) {
      const float* x = group + pixel * in_channels;
      const float* weights = second + tap * group_in * term_stride + channel * channel_stride;
      for (Index c = 0; c < group_in; ++c) sum = fmaf(x[c], weights[c * term_stride], sum);
    });
    result[i] = sum;
  }
};

// A thread for each element of the input.
struct InputGradientTask : DirectConvolution {
  TREADLE_TASK void operator()(Index i) const {
    const Index channel = i % in_channels;
    const Index group = channel / group_in * group_out;
    float sum = 0;
    walk.for_each_output(i / in_channels, [&](Index pixel, Index tap) {
      const float* dy = first + pixel * out_channels + group;
      const float* weights =
          second + (tap * group_in + channel % group_in) * term_stride + group * channel_stride;
      for (Index c = 0; c < group_out; ++c) sum = fmaf(dy[c], weights[c * channel_stride], sum);
    });
    result[i] = sum;
  }
};

// A thread for each element of [shares, weights]. The shares take the output's pixels in turn.
struct FilterGradientTask : DirectConvolution {
  TREADLE_TASK void operator()(Index i) const {
    const Index channel = i % out_channels;
    const Index term = i % weights / out_channels;
    const float* x = first + channel / group_out * group_in + term % group_in;
    float sum = 0;
    for (Index pixel = i / weights; pixel < pixels; pixel += shares) {
      const int source = walk.source(pixel, static_cast<int>(term / group_in));
      if (source < 0) continue;
      sum = fmaf(x[source * in_channels], second[pixel * out_channels + channel], sum);
    }
    result[i] = sum;
  }

  Index weights;
  Index pixels;
  Index shares;
};

}  // namespace treadle::cuda
