// The gradients of elementwise functions. Each is composed in TensorFlow's order of operations,
// which decides what becomes of NaN and infinities.
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/mapped.h"
#include "kernels/work/elementwise.h"

namespace treadle {
namespace {

using enum Elementwise;

// Maps over values of one type.
struct Algebra {
  Lowering& op;
  DType dtype;

  Value number(double value) const { return scalar(op, dtype, value); }
  Value add(Value a, Value b) const { return map(op, kAdd, {a, b}); }
  Value sub(Value a, Value b) const { return map(op, kSub, {a, b}); }
  Value mul(Value a, Value b) const { return map(op, kMul, {a, b}); }
  Value div(Value a, Value b) const { return map(op, kDiv, {a, b}); }
  Value less(Value a, Value b) const { return map(op, kLess, {a, b}); }
  Value select(Value condition, Value a, Value b) const {
    return map(op, kSelect, {condition, a, b});
  }
  Value masked(Value a, Value condition) const { return mul(a, cast(op, condition, dtype)); }

  // So that a gradient of 0 stays 0 where the derivative is infinite.
  Value unless_zero(Value dy, Value dx) const {
    const Value zero = number(0);
    return select(map(op, kEqual, {dy, zero}), zero, dx);
  }
};

// `at` is the function's input or its output, as the op has it.
using Derivative = Value (*)(const Algebra& a, Value dy, Value at);

Value relu(const Algebra& a, Value dy, Value x) { return a.masked(dy, a.less(a.number(0), x)); }

Value relu6(const Algebra& a, Value dy, Value x) {
  return a.masked(dy, map(a.op, kLogicalAnd, {a.less(a.number(0), x), a.less(x, a.number(6))}));
}

Value elu(const Algebra& a, Value dy, Value y) {
  return a.select(a.less(y, a.number(0)), a.mul(a.add(y, a.number(1)), dy), dy);
}

Value selu(const Algebra& a, Value dy, Value y) {
  return a.select(a.less(y, a.number(0)), a.mul(dy, a.add(y, a.number(kSeluNegativeScale<double>))),
                  a.mul(dy, a.number(kSeluScale<double>)));
}

Value softplus(const Algebra& a, Value dy, Value x) {
  return a.div(dy, a.add(map(a.op, kExp, {map(a.op, kNeg, {x})}), a.number(1)));
}

Value softsign(const Algebra& a, Value dy, Value x) {
  const Value divisor = a.add(map(a.op, kAbs, {x}), a.number(1));
  return a.div(dy, a.mul(divisor, divisor));
}

Value reciprocal(const Algebra& a, Value dy, Value y) {
  return a.unless_zero(dy, a.mul(map(a.op, kNeg, {dy}), a.mul(y, y)));
}

Value sigmoid(const Algebra& a, Value dy, Value y) {
  return a.mul(a.mul(a.sub(a.number(1), y), y), dy);
}

Value tanh(const Algebra& a, Value dy, Value y) {
  return a.mul(dy, a.sub(a.number(1), a.mul(y, y)));
}

Value sqrt(const Algebra& a, Value dy, Value y) {
  return a.unless_zero(dy, a.mul(a.div(a.number(0.5), y), dy));
}

Value rsqrt(const Algebra& a, Value dy, Value y) {
  return a.unless_zero(dy, a.mul(a.mul(a.number(-0.5), a.mul(dy, y)), a.mul(y, y)));
}

// Takes the gradient, then the activation's input or output.
struct ActivationGrad {
  Derivative derivative;

  void lower(Lowering& op) const {
    require_same_shape(op.input(0), op.input(1));
    op.output(derivative({op, op.input(0).dtype()}, op.input(0), op.input(1)));
  }
  static constexpr auto infer = like_first_input;
};

struct LeakyReluGrad {
  explicit LeakyReluGrad(Attributes& attributes)
      : alpha(attributes.get<float>("alpha", kDefaultAlpha)) {}

  void lower(Lowering& op) const {
    const Value dy = op.input(0);
    const Value x = op.input(1);
    require_same_shape(dy, x);
    const Algebra a{op, dy.dtype()};
    op.output(a.select(a.less(a.number(0), x), dy, a.mul(dy, a.number(alpha))));
  }
  static constexpr auto infer = like_first_input;

  float alpha;
};

// Takes the function's output, then a gradient of any shape with as many elements.
struct FunctionGrad {
  Derivative derivative;

  void lower(Lowering& op) const {
    const Value y = op.input(0);
    const Value dy = op.input(1);
    require_floating(y);
    if (y.elements() != dy.elements()) require_same_shape(y, dy);
    op.output(derivative({op, y.dtype()}, op.reshape(dy, y.shape()), y));
  }
  static constexpr auto infer = like_first_input;
};

}  // namespace

template <>
void add_ops<OpFamily::kElementwiseGradient>(OpTable& table) {
  table.add<ActivationGrad>("ReluGrad", "T, T -> T", &relu);
  table.add<ActivationGrad>("Relu6Grad", "T, T -> T", &relu6);
  table.add<LeakyReluGrad>("LeakyReluGrad", "T, T -> T");
  table.add<ActivationGrad>("EluGrad", "T, T -> T", &elu);
  table.add<ActivationGrad>("SeluGrad", "T, T -> T", &selu);
  table.add<ActivationGrad>("SoftplusGrad", "T, T -> T", &softplus);
  table.add<ActivationGrad>("SoftsignGrad", "T, T -> T", &softsign);
  table.add<FunctionGrad>("ReciprocalGrad", "T, T -> T", &reciprocal);
  table.add<FunctionGrad>("SigmoidGrad", "T, T -> T", &sigmoid);
  table.add<FunctionGrad>("TanhGrad", "T, T -> T", &tanh);
  table.add<FunctionGrad>("SqrtGrad", "T, T -> T", &sqrt);
  table.add<FunctionGrad>("RsqrtGrad", "T, T -> T", &rsqrt);
}

}  // namespace treadle
