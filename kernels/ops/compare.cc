#include <algorithm>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/mapped.h"

namespace treadle {
namespace {

using enum Elementwise;

struct Equality {
  Equality(Attributes& attributes, Elementwise function)
      : function(function), strict(attributes.get<bool>("incompatible_shape_error", true)) {}

  void lower(Lowering& op) const {
    if (strict || try_broadcast_shape(op.input(0).shape(), op.input(1).shape())) {
      op.output(map(op, function, op.inputs()));
    } else {
      op.output(op.constant(Tensor::scalar(function == kNotEqual)));
    }
  }

  OpenSizes infer(Inference& op) const {
    const OpenSizes a = op.sizes(0);
    const OpenSizes b = op.sizes(1);
    const auto fit = [](int64_t x, int64_t y) { return x == 1 || y == 1 || (x == y && x >= 0); };
    const auto [in_a, in_b] = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend(), fit);
    if (!strict && in_a != a.rend() && in_b != b.rend()) throw UnknownRank();  // it may be a scalar
    return like_broadcast_inputs(op);
  }

  Elementwise function;
  bool strict;
};

struct ApproximateEqual {
  explicit ApproximateEqual(Attributes& attributes)
      : tolerance(attributes.get<float>("tolerance", 1e-5F)) {}

  void lower(Lowering& op) const {
    require_floating(op.input(0));
    require_same_shape(op.input(0), op.input(1));
    const Value distance = map(op, kAbs, {map(op, kSub, op.inputs())});
    op.output(map(op, kLessEqual, {distance, scalar(op, distance.dtype(), tolerance)}));
  }
  static constexpr auto infer = like_first_input;

  float tolerance;
};

// x > y is y < x, for NaN too.
struct Swapped {
  Elementwise function;

  void lower(Lowering& op) const { op.output(map(op, function, {op.input(1), op.input(0)})); }
  static constexpr auto infer = like_broadcast_inputs;
};

// Unlike SelectV2 it does not broadcast, except that a vector chooses along the first axis.
struct Select {
  static void lower(Lowering& op) {
    Value condition = op.input(0);
    const Value x = op.input(1);
    require_same_shape(x, op.input(2));
    if (condition.rank() == 1 && x.rank() > 1 && condition.elements() == x.shape()[0]) {
      condition = along_axis(op, condition, 0, x.rank());
    } else if (condition.rank() != 0 && condition.shape() != x.shape()) {
      fail(
          "the condition has shape {}, but must be a scalar, or match the values' shape {} or its "
          "first size",
          condition.shape(), x.shape());
    }
    op.output(map(op, kSelect, {condition, x, op.input(2)}));
  }

  static OpenSizes infer(Inference& op) { return op.sizes(1); }
};

}  // namespace

template <>
void add_ops<OpFamily::kCompare>(OpTable& table) {
  table.add<Equality>("Equal", "T, T -> bool", kEqual);
  table.add<Equality>("NotEqual", "T, T -> bool", kNotEqual);
  table.add<ApproximateEqual>("ApproximateEqual", "T, T -> bool");
  table.add<Mapped>("Less", "T, T -> bool", kLess);
  table.add<Mapped>("LessEqual", "T, T -> bool", kLessEqual);
  table.add<Swapped>("Greater", "T, T -> bool", kLess);
  table.add<Swapped>("GreaterEqual", "T, T -> bool", kLessEqual);
  table.add<Mapped>("LogicalAnd", "bool, bool -> bool", kLogicalAnd);
  table.add<Mapped>("LogicalOr", "bool, bool -> bool", kLogicalOr);
  table.add<Select>("Select", "bool, T, T -> T");
  table.add<Mapped>("SelectV2", "bool, T, T -> T", kSelect);
}

}  // namespace treadle
