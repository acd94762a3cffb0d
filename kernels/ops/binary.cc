#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/mapped.h"

namespace treadle {
namespace {

using enum Elementwise;

struct AddN {
  static void lower(Lowering& op) {
    Value sum = op.input(0);
    for (const Value term : op.inputs().subspan(1)) {
      require_same_shape(sum, term);
      const bool lists = sum.dtype() == DType::kList && term.dtype() == DType::kList;
      sum = lists ? op.emit(work::List{work::List::Operation::kAdd}, {sum, term}, sum.type())
                  : map(op, kAdd, {sum, term});
    }
    op.output(sum);
  }
  static constexpr auto infer = like_first_input;
};

struct BiasAdd {
  explicit BiasAdd(Attributes& attributes)
      : channels_first(attributes.choice("data_format", {"NHWC", "NCHW"}, "NHWC") == "NCHW") {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    const Value bias = op.input(1);
    require_min_rank(x, 2, "the input");
    require_rank(bias, 1, "the bias");
    const int axis = channels_first ? 1 : x.rank() - 1;
    if (bias.elements() != x.shape()[axis]) {
      fail("the bias has {} elements, but the input of shape {} has {} channels", bias.elements(),
           x.shape(), x.shape()[axis]);
    }
    op.output(map(op, kAdd, {x, along_axis(op, bias, axis, x.rank())}));
  }
  static constexpr auto infer = like_first_input;

  bool channels_first;
};

// Where one operand is 0, so is the result, even if the other would make it NaN.
struct GuardedProduct {
  void lower(Lowering& op) const {
    require_floating(op.input(0));
    const Value nothing = scalar(op, op.input(0).dtype(), 0);
    const Value factor = of_second == kCopy ? op.input(1) : map(op, of_second, {op.input(1)});
    op.output(map(op, kSelect,
                  {map(op, kEqual, {op.input(guard), nothing}), nothing,
                   map(op, function, {op.input(0), factor})}));
  }
  static constexpr auto infer = like_broadcast_inputs;

  int guard;
  Elementwise function;
  Elementwise of_second;
};

struct TruncateDiv {
  static void lower(Lowering& op) {
    const Value quotient = map(op, kDiv, op.inputs());
    if (is_integer(quotient.dtype())) return op.output(quotient);
    const Value negative = map(op, kLess, {quotient, scalar(op, quotient.dtype(), 0)});
    op.output(
        map(op, kSelect, {negative, map(op, kCeil, {quotient}), map(op, kFloor, {quotient})}));
  }
  static constexpr auto infer = like_broadcast_inputs;
};

struct ClipByValue {
  static void lower(Lowering& op) {
    const Shape& shape = op.input(0).shape();
    for (const Value bound : op.inputs().subspan(1)) {
      if (bound.rank() != 0 && bound.shape() != shape) {
        fail("a bound must be a scalar or have the input's shape {}, but has shape {}", shape,
             bound.shape());
      }
    }
    op.output(map(op, kClip, op.inputs()));
  }
  static constexpr auto infer = like_first_input;
};

}  // namespace

template <>
void add_ops<OpFamily::kBinary>(OpTable& table) {
  table.add<Mapped>("Add", "T, T -> T", kAdd);
  table.add<Mapped>("AddV2", "T, T -> T", kAdd);
  table.add<AddN>("AddN", "N*any:T -> T");
  table.add<BiasAdd>("BiasAdd", "T, T -> T");
  table.add<MappedFloats>("RealDiv", "T, T -> T", kDiv);
  table.add<Mapped>("Div", "T, T -> T", kDiv);
  table.add<Mapped>("Sub", "T, T -> T", kSub);
  table.add<Mapped>("Mul", "T, T -> T", kMul);
  table.add<Mapped>("DivNoNan", "T, T -> T", kDivNoNan);
  table.add<Mapped>("FloorDiv", "T, T -> T", kFloorDiv);
  table.add<Mapped>("FloorMod", "T, T -> T", kFloorMod);
  table.add<TruncateDiv>("TruncateDiv", "T, T -> T");
  table.add<Mapped>("Mod", "T, T -> T", kMod).with(kCpuOnly);
  table.add<Mapped>("TruncateMod", "T, T -> T", kMod).with(kCpuOnly);
  table.add<GuardedProduct>("MulNoNan", "T, T -> T", 1, kMul, kCopy);
  table.add<GuardedProduct>("Xdivy", "T, T -> T", 0, kDiv, kCopy);
  table.add<GuardedProduct>("Xlogy", "T, T -> T", 0, kMul, kLog);
  table.add<GuardedProduct>("Xlog1py", "T, T -> T", 0, kMul, kLog1p);
  table.add<Mapped>("BitwiseAnd", "T, T -> T", kBitwiseAnd).with(kCpuOnly);
  table.add<Mapped>("BitwiseOr", "T, T -> T", kBitwiseOr).with(kCpuOnly);
  table.add<Mapped>("BitwiseXor", "T, T -> T", kBitwiseXor).with(kCpuOnly);
  table.add<Mapped>("LeftShift", "T, T -> T", kLeftShift).with(kCpuOnly);
  table.add<Mapped>("RightShift", "T, T -> T", kRightShift).with(kCpuOnly);
  table.add<Mapped>("Pow", "T, T -> T", kPow);
  table.add<Mapped>("Maximum", "T, T -> T", kMaximum);
  table.add<Mapped>("Minimum", "T, T -> T", kMinimum);
  table.add<Mapped>("SquaredDifference", "T, T -> T", kSquaredDifference);
  table.add<Mapped>("Atan2", "T, T -> T", kAtan2);
  table.add<ClipByValue>("ClipByValue", "T, T, T -> T");
}

}  // namespace treadle
