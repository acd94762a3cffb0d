// Max and average pooling in two and three dimensions, and their gradients.
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/reduce.h"
#include "kernels/ops/lowering/window.h"

namespace treadle {
namespace {

using Ints = std::vector<int64_t>;

// A pooling window laid over an input. Both shapes have their channels last.
struct Placement {
  PoolGeometry geometry;
  Shape input;
  Shape output;
};

struct PoolOp {
  PoolOp(Attributes& attributes, int spatial_rank)
      : format(attributes, spatial_rank, /*dilated=*/false),
        taps(format.spatial("ksize", attributes.get<Ints>("ksize"))) {}

  OpenSizes infer(Inference& op) const { return format.infer(op, taps); }

  Placement place(const Shape& shape) const {
    const Shape input = format.to_channels_last(shape, "the input");
    const Window window = format.slide(input, taps);
    for (const WindowAxis& axis : window) {
      if (axis.output > 0 &&
          (axis.taps_inside(0).size() == 0 || axis.taps_inside(axis.output - 1).size() == 0)) {
        fail("a window of size {} would hold nothing but padding of the input {}", axis.taps,
             shape);
      }
    }
    return {{input[0], window, input.back()},
            input,
            format.output_shape(window, input[0], input.back())};
  }

  // `value` with its channels last, where it must have shape `expected`.
  Value operand(Lowering& op, Value value, const Shape& expected, std::string_view what) const {
    if (value.dtype() != DType::kFloat32) fail("{} must be float32, not {}", what, value.dtype());
    const Shape shape = format.to_data_format(expected);
    if (value.shape() != shape) {
      fail("{} has shape {}, but the window gives {}", what, value.shape(), shape);
    }
    return format.to_channels_last(op, value, what);
  }

  static Value pool(Lowering& op, Pooling pooling, const Placement& placement,
                    std::initializer_list<Value> inputs, float constant = 0) {
    const Shape& shape = is_forward(pooling) ? placement.output : placement.input;
    return op.emit(work::Pool{pooling, placement.geometry, constant}, inputs,
                   {pooling == Pooling::kArgMax ? DType::kInt32 : DType::kFloat32, shape});
  }

  bool is_3d() const { return format.rank() == 5; }

  WindowAttributes format;
  WindowAttributes::Sizes taps;
};

struct SpatialMaxPool : PoolOp {
  using PoolOp::PoolOp;

  void lower(Lowering& op) const {
    using Limits = std::numeric_limits<float>;
    const Value input = op.input(0);
    const Placement placement = place(input.shape());
    const bool bytes = input.dtype() == DType::kUInt8;  // which float32 holds exactly
    const Value x =
        operand(op, bytes ? cast(op, input, DType::kFloat32) : input, placement.input, "the input");
    // TensorFlow's two kernels start from different values, which shows in a window of -inf.
    const float lowest = is_3d() ? -Limits::infinity() : Limits::lowest();
    const Value y = format.to_data_format(op, pool(op, Pooling::kMax, placement, {x}, lowest));
    op.output(bytes ? cast(op, y, DType::kUInt8) : y);
  }
};

// MaxPool may instead take the maximum of each few neighbouring channels.
class MaxPool {
 public:
  explicit MaxPool(Attributes& attributes) {
    const Ints ksize = attributes.get<Ints>("ksize");
    if (ksize.size() != 4 || ksize[3] <= 1 ||
        attributes.get<std::string>("data_format", "NHWC") != "NHWC") {
      spatial_.emplace(attributes, 2);
      return;
    }
    group_ = ksize[3];
    const Ints strides = attributes.get<Ints>("strides");
    if (ksize != Ints{1, 1, 1, group_} || strides != ksize) {
      fail("to pool across channels, ksize and strides must both be [1,1,1,{}], not [{}] and [{}]",
           group_, fmt::join(ksize, ","), fmt::join(strides, ","));
    }
    attributes.choice("padding", {"SAME", "VALID"});
  }

  void lower(Lowering& op) const {
    if (spatial_) return spatial_->lower(op);
    const Value x = op.input(0);
    require_rank(x, 4, "the input");
    Shape shape = x.shape();
    if (shape[3] % group_ != 0) {
      fail("a window of {} channels does not divide those of the input {}", group_, shape);
    }
    shape.set(3, shape[3] / group_);
    const Value groups = op.reshape(x, {shape.elements(), group_});
    op.output(op.reshape(reduce(op, Reduction::kMax, groups, std::array{1}), shape));
  }

  OpenSizes infer(Inference& op) const {
    if (!spatial_) throw UnknownRank();
    return spatial_->infer(op);
  }

 private:
  std::optional<SpatialMaxPool> spatial_;
  int64_t group_ = 1;
};

struct AvgPool : PoolOp {
  using PoolOp::PoolOp;

  void lower(Lowering& op) const {
    const Placement placement = place(op.input(0).shape());
    const Value x = operand(op, op.input(0), placement.input, "the input");
    const bool global = std::ranges::all_of(placement.geometry.window, [](const WindowAxis& axis) {
      return axis.output == 1 && axis.taps_inside(0).size() == axis.input;
    });
    if (global) {  // a reduction can share out the pixels of one window
      const auto axes = std::to_array({1, 2, 3});
      const Value mean = reduce(op, Reduction::kMean, x, std::span(axes).first(x.rank() - 2));
      return op.output(format.to_data_format(op, mean));
    }
    op.output(format.to_data_format(op, pool(op, Pooling::kAverage, placement, {x})));
  }
};

// In TensorFlow a 2-D window passes its gradient to its first maximum, and a 3-D one to all.
struct MaxPoolGrad : PoolOp {
  using PoolOp::PoolOp;

  void lower(Lowering& op) const {
    const Placement placement = place(op.input(0).shape());
    const Value x = operand(op, op.input(0), placement.input, "the input");
    const Value y = operand(op, op.input(1), placement.output, "the pooled input");
    const Value dy = operand(op, op.input(2), placement.output, "the gradient");
    const Value dx = is_3d() ? pool(op, Pooling::kRouteToTies, placement, {dy, y, x})
                             : pool(op, Pooling::kRouteToArgMax, placement,
                                    {dy, pool(op, Pooling::kArgMax, placement, {x})});
    op.output(format.to_data_format(op, dx));
  }
  static constexpr auto infer = like_first_input;
};

struct AvgPoolGrad : PoolOp {
  using PoolOp::PoolOp;

  void lower(Lowering& op) const {
    const Placement placement = place(resolve_shape(op, op.input(0)));
    Value dy = operand(op, op.input(1), placement.output, "the gradient");
    // A window's size is a product over the axes, and varies only along those that are padded.
    double fixed = 1;
    Shape inner{1};
    for (int i = kWindowAxes - 1; i >= 0 && dy.elements() > 0; --i) {
      const WindowAxis& axis = placement.geometry.window[i];
      if (axis.pad == 0 && axis.taps_inside(axis.output - 1).size() == axis.taps) {
        fixed *= static_cast<double>(axis.taps);
      } else {
        dy = map(op, Elementwise::kDiv, {dy, op.constant(window_sizes(axis, inner))});
      }
      inner.push_back(1);
    }
    const auto scale = static_cast<float>(1 / fixed);
    op.output(format.to_data_format(op, pool(op, Pooling::kScaledSum, placement, {dy}, scale)));
  }
  static constexpr auto infer = as_given_by<0>;

  static Tensor window_sizes(const WindowAxis& axis, const Shape& inner) {
    // These are made before the plan's size has been judged.
    constexpr int64_t kMost = 1 << 24;
    if (axis.output > kMost) {
      fail("the gradient has {} positions along a padded axis, over the limit of {}", axis.output,
           kMost);
    }
    Shape shape{axis.output};
    shape.append(inner);
    Tensor sizes = Tensor::uninitialized(DType::kFloat32, shape);
    for (int64_t position = 0; float& size : sizes.values<float>()) {
      size = static_cast<float>(axis.taps_inside(position++).size());
    }
    return sizes;
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kPool>(OpTable& table) {
  table.add<MaxPool>("MaxPool", "T -> T; explicit_paddings").with(kWidensHalves);
  table.add<SpatialMaxPool>("MaxPool3D", "T -> T", 3).with(kWidensHalves);
  table.add<AvgPool>("AvgPool", "T -> T", 2).with(kWidensHalves);
  table.add<AvgPool>("AvgPool3D", "T -> T", 3).with(kWidensHalves);
  table.add<MaxPoolGrad>("MaxPoolGrad", "T, T, T -> T", 2).with(kWidensHalves);
  table.add<MaxPoolGrad>("MaxPool3DGrad", "TInput, TInput, T -> T", 3).with(kWidensHalves);
  table.add<AvgPoolGrad>("AvgPoolGrad", "int32, T -> T", 2).with(kWidensHalves);
  table.add<AvgPoolGrad>("AvgPool3DGrad", "int32, T -> T", 3).with(kWidensHalves);
}

}  // namespace treadle
