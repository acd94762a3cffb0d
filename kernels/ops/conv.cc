// Convolutions in two and three dimensions, and their gradients.
#include <algorithm>
#include <optional>
#include <string_view>

#include "graph/base/fail.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/matmul.h"
#include "kernels/ops/lowering/rearrange.h"
#include "kernels/ops/lowering/window.h"

namespace treadle {
namespace {

using Result = work::Convolution::Result;

enum class Form : uint8_t { k2D, k3D, kDepthwise };

// A convolution's sizes, with the shapes of its input and output when their channels are last.
struct Layer {
  ConvGeometry geometry;
  Shape input;
  Shape filter;
  Shape output;

  // Then every result is empty or a sum of nothing.
  bool empty() const {
    return input.elements() == 0 || filter.elements() == 0 || output.elements() == 0;
  }
};

// The three tensors of a layer that is exactly a matrix product.
struct Matrices {
  Shape input;
  Shape filter;
  Shape output;
};

// That is so if the windows are consecutive runs of the input: they take whole inner axes, tile the
// next, and have one tap on the others.
std::optional<Matrices> as_matrices(const Layer& layer) {
  if (layer.geometry.groups > 1) return std::nullopt;
  bool outer_taps = false;
  for (const WindowAxis& axis : layer.geometry.window) {
    const bool tiles =
        axis.pad == 0 && axis.input % axis.taps == 0 && axis.input / axis.taps == axis.output &&
        (axis.taps == 1 || axis.dilation == 1) && (axis.output == 1 || axis.stride == axis.taps);
    if (!tiles || (outer_taps && axis.output > 1)) return std::nullopt;
    outer_taps = outer_taps || axis.taps > 1;
  }
  const int64_t columns = layer.geometry.out_channels;
  const int64_t rows = layer.output.elements() / columns;
  const int64_t terms = layer.filter.elements() / columns;
  return Matrices{{rows, terms}, {terms, columns}, {rows, columns}};
}

// Windows that neither overlap nor meet padding, such as a vision transformer's patches, copy to a
// matrix no larger than the input. That pays for a wide layer, whose product has faster kernels.
std::optional<Value> gather_patches(Lowering& op, const Layer& layer, Value input) {
  constexpr int64_t kWide = 192;
  const auto& [batch, window, channels, columns, groups, pitch] = layer.geometry;
  const auto is_patch = [](const WindowAxis& axis) {
    return axis.pad == 0 && axis.source(axis.output - 1, axis.taps - 1) < axis.input &&
           (axis.taps <= axis.stride || axis.output == 1);
  };
  const int64_t terms = layer.filter.elements() / columns;
  if (groups > 1 || std::min(terms, columns) < kWide || !std::ranges::all_of(window, is_patch)) {
    return std::nullopt;
  }
  const auto& [d, h, w] = window;
  const Strides at = strides_of({batch, d.input, h.input, w.input, channels});
  const Shape patches{batch, d.output, h.output, w.output, d.taps, h.taps, w.taps, channels};
  Strides strides{at[0]};
  for (int i = 0; i < kWindowAxes; ++i) {
    // A step that is never taken may be too long to multiply.
    strides[1 + i] = at[1 + i] * std::min(window[i].stride, window[i].input);
    strides[4 + i] = at[1 + i] * std::min(window[i].dilation, window[i].input);
  }
  strides[7] = 1;
  return op.reshape(strided(op, input, patches, std::span(strides).first(patches.rank()), 0),
                    {patches.elements() / terms, terms});
}

// The kernels' tables grow with the taps, and backward with the phases of the strides. A few wrong
// bytes in a graph could make either take all memory before the plan's size has been judged.
void require_plannable(const Layer& layer, Direction direction) {
  constexpr int64_t kMost = 1 << 22;
  int64_t taps = 1;
  int64_t phases = 1;
  for (const WindowAxis& axis : layer.geometry.window) {
    taps *= axis.taps;
    const int64_t axis_phases = std::min(axis.stride, axis.input);
    phases *= axis_phases;
    if (direction == Direction::kBackward && axis.taps > 16 * kMost / axis_phases) {
      fail("strides of {} with {} taps are too large: their product may be at most {}", axis.stride,
           axis.taps, 16 * kMost);
    }
  }
  if (taps > kMost || layer.filter.elements() > kMost << 10) {
    fail("the filter {} is too large: at most {} taps and {} weights are supported", layer.filter,
         kMost, kMost << 10);
  }
  if (direction == Direction::kBackward && phases > kMost) {
    fail("the strides over the input {} multiply to more than {}", layer.input, kMost);
  }
}

Value zeros(Lowering& op, const Shape& shape) {
  return broadcast(op, scalar(op, DType::kFloat32, 0), shape);
}

Value convolve(Lowering& op, const Layer& layer, Direction direction, Value source, Value filter) {
  const bool forward = direction == Direction::kForward;
  const Shape& target = forward ? layer.output : layer.input;
  if (layer.empty()) return zeros(op, target);
  if (const auto matrices = as_matrices(layer)) {
    return op.reshape(matmul(op, op.reshape(source, forward ? matrices->input : matrices->output),
                             op.reshape(filter, matrices->filter), false, !forward),
                      target);
  }
  if (const auto patches = forward ? gather_patches(op, layer, source) : std::nullopt) {
    const Shape weights{patches->shape()[1], layer.geometry.out_channels};
    return op.reshape(matmul(op, *patches, op.reshape(filter, weights), false, false), target);
  }
  require_plannable(layer, direction);
  return op.emit(
      work::Convolution{layer.geometry, forward ? Result::kOutput : Result::kInputGradient},
      {source, filter}, {DType::kFloat32, target});
}

Value filter_gradient(Lowering& op, const Layer& layer, Value input, Value gradient) {
  if (layer.empty()) return zeros(op, layer.filter);
  // A matmul shares out its result, which makes too few pieces if that is small beside the sum.
  if (const auto matrices = as_matrices(layer);
      matrices && matrices->input[0] <= layer.filter.elements()) {
    return op.reshape(matmul(op, op.reshape(input, matrices->input),
                             op.reshape(gradient, matrices->output), true, false),
                      layer.filter);
  }
  require_plannable(layer, Direction::kForward);
  return op.emit(work::Convolution{layer.geometry, Result::kFilterGradient}, {input, gradient},
                 {DType::kFloat32, layer.filter});
}

WindowAttributes::Sizes taps_of(std::span<const int64_t> filter) {
  WindowAttributes::Sizes taps{1, 1, 1};
  std::copy_backward(filter.begin(), filter.end() - 2, taps.end());
  return taps;
}

// What a convolution and its gradients have in common.
struct ConvOp {
  ConvOp(Attributes& attributes, Form form)
      : window(attributes, form == Form::k3D ? 3 : 2, /*dilated=*/true), form(form) {}

  // An input in the op's data format, with its channels last.
  Value operand(Lowering& op, int index, std::string_view what) const {
    const Value value = op.input(index);
    if (value.dtype() != DType::kFloat32) {
      fail("type {} is not supported: convolution computes in float32", value.dtype());
    }
    return window.to_channels_last(op, value, what);
  }

  // `input` has its channels last.
  Layer layer_of(const Shape& input, const Shape& filter) const {
    const int rank = window.rank();
    if (filter.rank() != rank) fail("the filter must have rank {}, but is {}", rank, filter);
    ConvGeometry geometry{.batch = input[0], .in_channels = input.back()};
    const int64_t depth = filter[rank - 2];
    if (form == Form::kDepthwise) {
      if (depth != input.back()) {
        fail("the input {} has {} channels, but the filter {} is for {}",
             window.to_data_format(input), input.back(), filter, depth);
      }
      geometry.groups = depth;
      geometry.out_channels = depth * filter.back();
    } else {
      if (depth == 0 || input.back() == 0 || input.back() % depth != 0) {
        fail("the input {} has {} channels, which do not make groups of the {} of the filter {}",
             window.to_data_format(input), input.back(), depth, filter);
      }
      geometry.groups = input.back() / depth;
      geometry.out_channels = filter.back();
      if (filter.back() % geometry.groups != 0) {
        fail("the input {} makes {} groups, which do not divide the {} outputs of the filter {}",
             window.to_data_format(input), geometry.groups, filter.back(), filter);
      }
    }
    geometry.window = window.slide(input, taps_of(filter));
    return {geometry, input, filter,
            window.output_shape(geometry.window, geometry.batch, geometry.out_channels)};
  }

  // The same, checked against the gradient of the output.
  Layer layer_of(const Shape& input, const Shape& filter, const Shape& gradient) const {
    const Layer layer = layer_of(input, filter);
    if (gradient != layer.output) {
      fail("the gradient is {}, but the input {} and the filter {} give an output of {}",
           window.to_data_format(gradient), window.to_data_format(input), filter,
           window.to_data_format(layer.output));
    }
    return layer;
  }

  WindowAttributes window;
  Form form;
};

struct Conv : ConvOp {
  using ConvOp::ConvOp;

  void lower(Lowering& op) const {
    const Value input = operand(op, 0, "the input");
    const Value filter = op.input(1);
    const Layer layer = layer_of(input.shape(), filter.shape());
    op.output(window.to_data_format(op, convolve(op, layer, Direction::kForward, input, filter)));
  }

  OpenSizes infer(Inference& op) const {
    const OpenSizes filter = op.sizes(1, window.rank());
    const int64_t groups = form == Form::kDepthwise ? filter.end()[-2] : 1;
    return window.infer(op, taps_of(filter), size_product(groups, filter.back()));
  }
};

struct InputGradient : ConvOp {
  using ConvOp::ConvOp;

  void lower(Lowering& op) const {
    const Value filter = op.input(1);
    const Value gradient = operand(op, 2, "the gradient");
    require_rank(op.input(0), 1, "input_sizes");
    const Shape sizes = resolve_shape(op, op.input(0));
    // Conv2DBackpropInput may be given the height and the width alone.
    const Shape input = form == Form::k2D && sizes.rank() == 2 && filter.rank() == 4
                            ? Shape{gradient.shape()[0], sizes[0], sizes[1], filter.shape()[2]}
                            : window.to_channels_last(sizes, "the shape in input_sizes");
    const Layer layer = layer_of(input, filter.shape(), gradient.shape());
    op.output(
        window.to_data_format(op, convolve(op, layer, Direction::kBackward, gradient, filter)));
  }

  OpenSizes infer(Inference& op) const {
    OpenSizes sizes = op.elements_as_sizes(0);
    if (std::ssize(sizes) != window.rank()) sizes.assign(window.rank(), kOpenSize);
    return sizes;
  }
};

struct FilterGradient : ConvOp {
  using ConvOp::ConvOp;

  void lower(Lowering& op) const {
    const Value input = operand(op, 0, "the input");
    const Value gradient = operand(op, 2, "the gradient");
    require_rank(op.input(1), 1, "filter_sizes");
    const Layer layer = layer_of(input.shape(), resolve_shape(op, op.input(1)), gradient.shape());
    op.output(filter_gradient(op, layer, input, gradient));
  }
  static constexpr auto infer = as_given_by<1>;
};

}  // namespace

template <>
void add_ops<OpFamily::kConv>(OpTable& table) {
  table.add<Conv>("Conv2D", "T, T -> T; use_cudnn_on_gpu", Form::k2D).with(kWidensHalves);
  table.add<Conv>("Conv3D", "T, T -> T", Form::k3D).with(kWidensHalves);
  table.add<Conv>("DepthwiseConv2dNative", "T, T -> T", Form::kDepthwise).with(kWidensHalves);
  table.add<InputGradient>("Conv2DBackpropInput", "int32, T, T -> T; use_cudnn_on_gpu", Form::k2D)
      .with(kWidensHalves);
  table.add<InputGradient>("Conv3DBackpropInputV2", "Tshape, T, T -> T", Form::k3D)
      .with(kWidensHalves);
  table
      .add<InputGradient>("DepthwiseConv2dNativeBackpropInput", "int32, T, T -> T",
                          Form::kDepthwise)
      .with(kWidensHalves);
  table.add<FilterGradient>("Conv2DBackpropFilter", "T, int32, T -> T; use_cudnn_on_gpu", Form::k2D)
      .with(kWidensHalves);
  table.add<FilterGradient>("Conv3DBackpropFilterV2", "T, int32, T -> T", Form::k3D)
      .with(kWidensHalves);
  table
      .add<FilterGradient>("DepthwiseConv2dNativeBackpropFilter", "T, int32, T -> T",
                           Form::kDepthwise)
      .with(kWidensHalves);
}

}  // namespace treadle
