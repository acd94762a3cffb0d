// A convolution's gradients straight from their definition, for narrow groups, and for shapes that
// cuDNN has no fit engine for.
#pragma once

#include "cuda/tasks/patches.h"
#include "cuda/tasks/window.h"

namespace treadle::cuda {

// Sums its terms in blocks, which keeps the digits of millions of them.
class LongSum {
 public:
  TREADLE_TASK void add(float term) {
    block_ += term;
    if (++terms_ % 1024 != 0) return;
    total_ += block_;
    block_ = 0;
  }
  TREADLE_TASK float value() const { return total_ + block_; }

 private:
  float block_ = 0, total_ = 0;
  Index terms_ = 0;
};

// A thread for each element of the input.
struct InputGradientTask {
  TREADLE_TASK void operator()(Index i) const {
    const Index pixel = i / in_channels;
    const Index channel = i % in_channels;
    const Index group = channel / group_in * group_out;
    LongSum sum;
    walk.for_each_output(pixel, [&](Index target, Index tap) {
      const float* dy = first + target * out_channels + group;
      const float* weights = second + (tap * group_in.value() + channel % group_in) * term_stride +
                             group * channel_stride;
      for (Index c = 0; c < group_out; ++c) sum.add(dy[c] * weights[c * channel_stride]);
    });
    result[i] = sum.value();
  }

  Walk walk;
  Divisor in_channels, group_in;
  Index out_channels, group_out;
  Index term_stride, channel_stride;  // in the filter
  const float* first = nullptr;       // the operands of work::Convolution
  const float* second = nullptr;
  float* result = nullptr;
};

// A thread for each element of [shares, weights]. The shares take the output's pixels in turn.
struct FilterGradientTask {
  TREADLE_TASK void operator()(Index i) const {
    const Index channel = i % patches.out_channels;
    Patches::Place term = patches.of_term(i % weights / patches.out_channels);
    term.offset += channel / patches.group_out * patches.group_in.value();
    LongSum sum;
#pragma unroll 4
    for (Index pixel = i / weights; pixel < pixels; pixel += shares) {
      const Patches::Place place = patches.of_pixel(pixel) + term;
      const bool is_there = patches.has(place);
      const float x = first[is_there ? place.offset : 0];
      const float dy = second[pixel * patches.out_channels.value() + channel];
      sum.add(is_there ? x * dy : 0);
    }
    result[i] = sum.value();
  }

  Patches patches;
  Divisor weights;
  Index pixels;
  Index shares;
  const float* first = nullptr;
  const float* second = nullptr;
  float* result = nullptr;
};

}  // namespace treadle::cuda
