#include "kernels/ops/lowering/window.h"

#include <fmt/ranges.h>

#include <limits>
#include <string>
#include <vector>

#include "graph/base/fail.h"
#include "graph/base/interval.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/rearrange.h"

namespace treadle {
namespace {

using Ints = std::vector<int64_t>;

// TensorFlow keeps these attributes in int32, and with that bound no position overflows.
constexpr int64_t kMaxEntry = std::numeric_limits<int32_t>::max();

std::string listed(std::span<const int64_t> values) {
  return fmt::format("[{}]", fmt::join(values, ","));
}

}  // namespace

WindowAttributes::WindowAttributes(Attributes& attributes, int spatial_rank, bool dilated)
    : spatial_rank_(spatial_rank) {
  const std::string format = spatial_rank == 3
                                 ? attributes.choice("data_format", {"NDHWC", "NCDHW"}, "NDHWC")
                                 : attributes.choice("data_format", {"NHWC", "NCHW"}, "NHWC");
  channels_first_ = format[1] == 'C';
  strides_ = spatial("strides", attributes.get<Ints>("strides"));
  if (dilated) {
    if (const auto values = attributes.find<Ints>("dilations")) {
      dilations_ = spatial("dilations", *values);
    }
  }

  const std::string padding = attributes.choice("padding", {"SAME", "VALID", "EXPLICIT"});
  const Ints paddings = attributes.get<Ints>("explicit_paddings", {});
  same_ = padding == "SAME";
  if (padding == "EXPLICIT") {
    read_explicit_paddings(paddings);
  } else if (!paddings.empty()) {
    fail("explicit_paddings is {}, but padding is {} and not EXPLICIT", listed(paddings), padding);
  }
}

void WindowAttributes::read_explicit_paddings(std::span<const int64_t> values) {
  if (std::ssize(values) != int64_t{2} * rank()) {
    fail("explicit_paddings is {}, but must have {} entries", listed(values), 2 * rank());
  }
  for (int i = 0; i < 2 * rank(); ++i) {
    const int axis = i / 2 - (channels_first_ ? 2 : 1);
    if (values[i] < 0 || values[i] > kMaxEntry) {
      fail("explicit_paddings is {}, but each must be from 0 to {}", listed(values), kMaxEntry);
    }
    if (axis >= 0 && axis < spatial_rank_) {
      (i % 2 == 0 ? pad_before_ : pad_after_)[first_axis() + axis] = values[i];
    } else if (values[i] != 0) {
      fail("explicit_paddings is {}, but must be 0 for the batch and the channels", listed(values));
    }
  }
}

WindowAttributes::Sizes WindowAttributes::spatial(std::string_view name,
                                                  std::span<const int64_t> values) const {
  if (std::ssize(values) != rank()) {
    fail("{} is {}, but must have {} entries", name, listed(values), rank());
  }
  if (std::ranges::any_of(values, [](int64_t v) { return v < 1 || v > kMaxEntry; })) {
    fail("{} is {}, but each must be from 1 to {}", name, listed(values), kMaxEntry);
  }
  if (values[0] != 1 || values[channels_first_ ? 1 : rank() - 1] != 1) {
    fail("{} is {}, but must be 1 for the batch and the channels", name, listed(values));
  }
  Sizes sizes{1, 1, 1};
  std::copy_n(values.begin() + (channels_first_ ? 2 : 1), spatial_rank_, &sizes[first_axis()]);
  return sizes;
}

Value WindowAttributes::to_channels_last(Lowering& op, Value value, std::string_view what) const {
  require_rank(value, rank(), what);
  return channels_first_ ? move_axis(op, value, 1, rank() - 1) : value;
}

Value WindowAttributes::to_data_format(Lowering& op, Value value) const {
  return channels_first_ ? move_axis(op, value, rank() - 1, 1) : value;
}

Shape WindowAttributes::to_channels_last(const Shape& shape, std::string_view what) const {
  if (shape.rank() != rank()) fail("{} must have rank {}, but is {}", what, rank(), shape);
  if (!channels_first_) return shape;
  Shape moved{shape[0]};
  moved.append(shape.slice(2, rank()));
  moved.push_back(shape[1]);
  return moved;
}

Shape WindowAttributes::to_data_format(const Shape& shape) const {
  if (!channels_first_) return shape;
  Shape moved{shape[0], shape.back()};
  moved.append(shape.slice(1, rank() - 1));
  return moved;
}

WindowAxis WindowAttributes::slide_along(int index, int64_t input, int64_t taps) const {
  WindowAxis axis{input, taps, strides_[index], dilations_[index], pad_before_[index], 0};
  const int64_t extent = (taps - 1) * axis.dilation + 1;
  if (same_) {
    axis.output = ceil_div(input, axis.stride);
    axis.pad = std::max<int64_t>((axis.output - 1) * axis.stride + extent - input, 0) / 2;
  } else {
    // As in TensorFlow the division truncates, so a window slightly too large gives size 0.
    const int64_t padded = pad_before_[index] + input + pad_after_[index];
    axis.output = (padded - extent + axis.stride) / axis.stride;
  }
  return axis;
}

Window WindowAttributes::slide(const Shape& input, const Sizes& taps) const {
  Window window;
  const auto sizes = [&] { return listed(std::span(taps).subspan(first_axis())); };
  for (int i = first_axis(); i < kWindowAxes; ++i) {
    if (taps[i] < 1 || taps[i] > kMaxEntry) {
      fail("the window is {}, but each size must be from 1 to {}", sizes(), kMaxEntry);
    }
    const WindowAxis& axis = window[i] = slide_along(i, input[1 + i - first_axis()], taps[i]);
    if (axis.output < 0) {
      fail("the output size would be negative: a window of {} spans {} where the input {} has {}",
           sizes(), (axis.taps - 1) * axis.dilation + 1, to_data_format(input), axis.input);
    }
  }
  return window;
}

OpenSizes WindowAttributes::infer(const Inference& op, const Sizes& taps,
                                  std::optional<int64_t> channels) const {
  OpenSizes sizes = op.sizes(0, rank());
  if (channels) sizes[channels_first_ ? 1 : rank() - 1] = *channels;
  for (int i = first_axis(); i < kWindowAxes; ++i) {
    int64_t& size = sizes[i - first_axis() + (channels_first_ ? 2 : 1)];
    const bool known = size >= 0 && size <= kMaxEntry && taps[i] > 0 && taps[i] <= kMaxEntry;
    size = known ? std::max(slide_along(i, size, taps[i]).output, kOpenSize) : kOpenSize;
  }
  return sizes;
}

Shape WindowAttributes::output_shape(const Window& window, int64_t batch, int64_t channels) const {
  Shape shape{batch};
  for (int i = first_axis(); i < kWindowAxes; ++i) shape.push_back(window[i].output);
  shape.push_back(channels);
  return shape;
}

}  // namespace treadle
