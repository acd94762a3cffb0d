#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/ops/lowering/attributes.h"
#include "kernels/ops/lowering/inference.h"
#include "kernels/ops/lowering/lowering.h"
#include "kernels/work/window.h"

namespace treadle {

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

  // The same over input 0, in data_format. Without `channels`, they are the input's.
  OpenSizes infer(const Inference& op, const Sizes& taps,
                  std::optional<int64_t> channels = {}) const;

 private:
  int first_axis() const { return kWindowAxes - spatial_rank_; }
  WindowAxis slide_along(int index, int64_t input, int64_t taps) const;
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
