// Batch normalisation and its gradient, from maps and reductions, or whole on a device.
#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/reduce.h"

namespace treadle {
namespace {

using enum Elementwise;
using Form = work::BatchNorm::Form;

// The channels of an input. Vectors over them are kept in a shape that broadcasts against it.
class Channels {
 public:
  Channels(Lowering& op, Value x, bool first) : op_(op), input_(x.shape()) {
    if (x.dtype() != DType::kFloat32) fail("the input must be float32, not {}", x.dtype());
    if (x.rank() != 4 && x.rank() != 5) {
      fail("the input must have rank 4 or 5, but has shape {}", input_);
    }
    axis_ = first ? 1 : x.rank() - 1;
    count_ = input_[axis_];
    for (int axis = 0; axis < x.rank(); ++axis) {
      shape_.push_back(axis == axis_ ? count_ : 1);
      if (axis != axis_) other_axes_.push_back(axis);
    }
  }

  // How many values each channel has.
  double samples() const {
    return static_cast<double>(input_.elements()) /
           static_cast<double>(std::max<int64_t>(count_, 1));
  }

  Value input(int index, std::string_view what) const {
    const Value value = op_.input(index);
    if (value.type() != TensorType{DType::kFloat32, {count_}}) {
      fail("{} is {}{}, but the input {} needs float32[{}]", what, value.dtype(), value.shape(),
           input_, count_);
    }
    return op_.reshape(value, shape_);
  }

  void output(Value value) const { op_.output(op_.reshape(value, {count_})); }

  Value reduced(Reduction reduction, Value value) const {
    return reduce(op_, reduction, value, other_axes_);
  }

  // The outputs of one step that does it all, or none if no back end has a kernel for that.
  std::vector<Value> in_one_step(Form form, float epsilon,
                                 std::initializer_list<Value> inputs) const {
    const work::BatchNorm work{form, {input_, axis_}, epsilon};
    if (input_.elements() == 0 || !op_.supports(work)) return {};
    std::vector<TensorType> types{{DType::kFloat32, input_}};
    types.resize(3, {DType::kFloat32, shape_});
    std::vector<Value> outputs(types.size());
    op_.emit(work, inputs, types, outputs);
    return outputs;
  }

 private:
  Lowering& op_;
  Shape input_;
  Shape shape_;
  int axis_;
  int64_t count_;
  std::vector<int> other_axes_;
};

Value times(Lowering& op, Value value, double factor) {
  return map(op, kMul, {value, scalar(op, DType::kFloat32, factor)});
}

struct NormAttributes {
  explicit NormAttributes(Attributes& attributes)
      : epsilon(attributes.get<float>("epsilon", 1e-4F)),
        training(attributes.get<bool>("is_training", true)),
        channels_first(attributes.choice("data_format", {"NHWC", "NCHW", "NDHWC", "NCDHW"}, "NHWC")
                           .starts_with("NC")) {}

  Value inverse_deviation(Lowering& op, Value variance) const {
    return map(op, kRsqrt, {map(op, kAdd, {variance, scalar(op, DType::kFloat32, epsilon)})});
  }

  float epsilon;
  bool training;
  bool channels_first;
};

// The outputs are the result, the running mean and variance, and the mean and variance that were
// used, which the gradient takes. V3 has one more, which means something only to cuDNN.
class BatchNorm : NormAttributes {
 public:
  BatchNorm(Attributes& attributes, int version)
      : NormAttributes(attributes),
        batch_weight_(attributes.get<float>("exponential_avg_factor", 1)),
        version_(version) {}

  void lower(Lowering& op) const {
    const Channels channels(op, op.input(0), channels_first);
    if (training) {
      train(op, channels);
    } else {
      apply_statistics(op, channels);
    }
    if (version_ == 3) op.output(scalar(op, DType::kFloat32, 0));
  }
  static constexpr auto infer = like_first_input;

 private:
  // As in TensorFlow, the running statistics after an empty batch are NaN.
  void apply_statistics(Lowering& op, const Channels& channels) const {
    const Value x = op.input(0);
    const Value mean = channels.input(3, "the mean");
    const Value variance = channels.input(4, "the variance");
    const Value scale = channels.input(1, "the scale");
    const Value offset = channels.input(2, "the offset");
    // Folded into the offset, a large mean would cancel the digits of the scaled input. Adding
    // its negative rounds as subtracting does, and the producer can take that as an epilogue.
    const Value factor = map(op, kMul, {scale, inverse_deviation(op, variance)});
    const Value centred = map(op, kAdd, {x, map(op, kNeg, {mean})});
    op.output(map(op, kAdd, {map(op, kMul, {centred, factor}), offset}));
    for (const int input : {3, 4}) {
      const Value given = op.input(input);
      op.output(x.elements() > 0 ? given
                                 : broadcast(op, scalar(op, DType::kFloat32, NAN), given.shape()));
    }
    for (const int input : {3, 4}) op.output(op.input(input));
  }

  struct Trained {
    Value y, mean, variance, unbiased_variance;
  };

  Trained normalize(Lowering& op, const Channels& channels) const {
    const Value x = op.input(0);
    const Value scale = channels.input(1, "the scale");
    const Value offset = channels.input(2, "the offset");
    const double unbias = channels.samples() / std::max(channels.samples() - 1, 1.0);
    if (const auto whole = channels.in_one_step(Form::kTrain, epsilon, {x, scale, offset});
        !whole.empty()) {
      return {whole[0], whole[1], times(op, whole[2], 1 / unbias), whole[2]};
    }
    const Value mean = channels.reduced(Reduction::kMean, x);
    const Value variance =
        channels.reduced(Reduction::kMean, map(op, kSquaredDifference, {x, mean}));
    const Value factor = map(op, kMul, {scale, inverse_deviation(op, variance)});
    const Value scaled = map(op, kMul, {map(op, kSub, {x, mean}), factor});
    return {map(op, kAdd, {scaled, offset}), mean, variance, times(op, variance, unbias)};
  }

  void train(Lowering& op, const Channels& channels) const {
    const auto [y, mean, variance, unbiased_variance] = normalize(op, channels);
    op.output(y);
    const auto running = [&](Value of_batch, int input, std::string_view what) {
      if (batch_weight_ == 1) return of_batch;  // and the input may be empty
      return map(op, kAdd,
                 {times(op, channels.input(input, what), 1 - batch_weight_),
                  times(op, of_batch, batch_weight_)});
    };
    channels.output(running(mean, 3, "the mean"));
    channels.output(running(unbiased_variance, 4, "the variance"));
    channels.output(mean);
    channels.output(variance);
  }

  float batch_weight_;
  int version_;
};

// The outputs are the gradients of the input, the scale and the offset, and two empty tensors.
struct BatchNormGrad : NormAttributes {
  using NormAttributes::NormAttributes;

  void lower(Lowering& op) const {
    const Value dy = op.input(0);
    const Value x = op.input(1);
    const Channels channels(op, x, channels_first);
    if (dy.shape() != x.shape()) {
      fail("the gradient has shape {}, but the input has {}", dy.shape(), x.shape());
    }
    const Value inverse = inverse_deviation(op, channels.input(4, "the variance"));
    const Value mean = channels.input(3, "the mean");
    const Value scale = channels.input(2, "the scale");
    std::vector<Value> gradients;
    if (training) {
      gradients = channels.in_one_step(Form::kGradient, epsilon, {dy, x, scale, mean, inverse});
    }
    if (gradients.empty()) gradients = differentiate(op, channels, scale, mean, inverse);
    op.output(gradients[0]);
    channels.output(gradients[1]);
    channels.output(gradients[2]);
    for (int unused = 0; unused < 2; ++unused) op.output(op.constant(Tensor()));
  }
  static constexpr auto infer = like_first_input;

  std::vector<Value> differentiate(Lowering& op, const Channels& channels, Value scale, Value mean,
                                   Value inverse) const {
    const Value dy = op.input(0);
    // Made anew for each reader, it fuses into that reader and is never stored.
    const auto centred = [&] { return map(op, kSub, {op.input(1), mean}); };
    const Value d_offset = channels.reduced(Reduction::kSum, dy);
    const Value d_scale =
        map(op, kMul, {channels.reduced(Reduction::kSum, map(op, kMul, {dy, centred()})), inverse});
    const Value factor = map(op, kMul, {scale, inverse});

    Value d_normal = dy;
    if (training) {  // then the statistics depend on x as well
      const double share = 1 / std::max(channels.samples(), 1.0);
      const Value slope = times(op, map(op, kMul, {d_scale, inverse}), share);
      const Value level = times(op, d_offset, share);
      d_normal = map(op, kSub, {map(op, kSub, {dy, level}), map(op, kMul, {centred(), slope})});
    }
    return {map(op, kMul, {d_normal, factor}), d_scale, d_offset};
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kNorm>(OpTable& table) {
  table
      .add<BatchNorm>("FusedBatchNorm",
                      "T, T, T, T, T -> T, T, T, T, T (y | batch_mean, batch_variance, "
                      "reserve_space_1, reserve_space_2)",
                      1)
      .with(kWidensHalves);
  table
      .add<BatchNorm>("FusedBatchNormV2",
                      "T, U, U, U, U -> T, U, U, U, U (y | batch_mean, batch_variance, "
                      "reserve_space_1, reserve_space_2)",
                      2)
      .with(kWidensHalves);
  table
      .add<BatchNorm>("FusedBatchNormV3",
                      "T, U, U, U, U -> T, U, U, U, U, U (y | batch_mean, batch_variance, "
                      "reserve_space_1, reserve_space_2, reserve_space_3)",
                      3)
      .with(kWidensHalves);
  table
      .add<BatchNormGrad>("FusedBatchNormGradV3",
                          "T, T, float32, U, U, U -> T, U, U, U, U (x_backprop, scale_backprop, "
                          "offset_backprop | reserve_space_4, reserve_space_5)")
      .with(kWidensHalves);
}

}  // namespace treadle
