// The geometry of a sliding window, shared by convolution and pooling.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/ops/lowering/attributes.h"
#include "graph/base/interval.h"
#include "kernels/ops/lowering/lowering.h"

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

// The attributes strides, padding, explicit_paddings, data_format and, if `dilated`, dilations.
// Everything here throws Error for values that make no window.
class WindowAttributes {
 public:
  using Sizes = std::array<int64_t, kWindowAxes>;

  WindowAttributes(Attributes& attributes, int spatial_rank, bool dilated);

  int rank() const { return spatial_rank_ + 2; }  // of the op's tensors

  // The spatial entries of a list in the order of data_format, such as ksize. All must be positive,
  // and those for the batch and the channels 1.
  Sizes spatial(std::string_view name, std::span<const int64_t> values) const;

  // Between data_format and [batch, spatial axes..., channels]. `what` names the tensor if it has
  // the wrong rank.
  Value to_channels_last(Lowering& op, Value value, std::string_view what) const;
  Shape to_channels_last(const Shape& shape, std::string_view what) const;
  Value to_data_format(Lowering& op, Value value) const;
  Shape to_data_format(const Shape& shape) const;

  // A window of `taps` over `input`, and the shape of its result. Both have their channels last.
  Window slide(const Shape& input, const Sizes& taps) const;
  Shape output_shape(const Window& window, int64_t batch, int64_t channels) const;

 private:
  int first_axis() const { return kWindowAxes - spatial_rank_; }
  void read_explicit_paddings(std::span<const int64_t> values);

  int spatial_rank_;
  bool channels_first_ = false;
  bool same_ = false;
  Sizes strides_{};
  Sizes dilations_{1, 1, 1};
  Sizes pad_before_{};
  Sizes pad_after_{};
};

}  // namespace treadle
