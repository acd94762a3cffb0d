// A reduction is a step for each run of neighbouring axes, the longest first.
#include "kernels/ops/lowering/reduce.h"

#include <bitset>
#include <limits>

#include "graph/base/dispatch.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

using AxisSet = std::bitset<Shape::kMaxRank>;

Reducer reducer_of(Reduction reduction) {
  using enum Reduction;
  if (reduction == kSum || reduction == kMean) return Reducer::kAdd;
  if (reduction == kProd) return Reducer::kMul;
  return reduction == kMax || reduction == kAny ? Reducer::kMax : Reducer::kMin;
}

// The reduction of no elements.
template <class T>
T identity_of(Reduction reduction) {
  using Limits = std::numeric_limits<T>;
  if (reduction == Reduction::kMean) return Limits::quiet_NaN();  // 0 for integers
  const Reducer reducer = reducer_of(reduction);
  if (reducer == Reducer::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (reducer != Reducer::kMax) return reducer == Reducer::kMul;
  if constexpr (Limits::has_infinity) return -Limits::infinity();
  return Limits::lowest();
}

// The run of reduced axes with the most elements, as [first, last). Kept axes of size 1 may
// lie inside it, but its last axis is one to reduce.
std::pair<int, int> longest_run(const Shape& shape, AxisSet reduced) {
  std::pair<int, int> best;
  int64_t most = 1;
  int64_t length = 1;
  for (int first = 0, axis = 0; axis < shape.rank(); ++axis) {
    if (!reduced[axis] && shape[axis] != 1) {
      first = axis + 1;
      length = 1;
      continue;
    }
    length *= shape[axis];
    if (length > most) {
      most = length;
      best = {first, axis + 1};
    }
  }
  return best;
}

Value reduce_axes(Lowering& op, Reducer reducer, Value value, AxisSet reduced, const Shape& result,
                  double divisor) {
  while (value.elements() != result.elements()) {
    Shape shape = value.shape();
    const auto [first, last] = longest_run(shape, reduced);
    const AxisView view(shape, first, last);
    for (int axis = first; axis < last; ++axis) shape.set(axis, 1);
    const bool is_last = shape.elements() == result.elements();
    value = op.emit(work::Reduce{reducer, value.dtype(), view, is_last ? divisor : 1}, {value},
                    {value.dtype(), shape});
  }
  return value;
}

}  // namespace

Value reduce(Lowering& op, Reduction reduction, Value value, std::span<const int> axes) {
  const DType dtype = value.dtype();
  if (dtype == DType::kComplex64 && reducer_of(reduction) == Reducer::kAdd) {
    const auto of = [&](Value part) { return reduce(op, reduction, part, axes); };
    return map(op, Elementwise::kComplex,
               {of(cast(op, value, DType::kFloat32)), of(map(op, Elementwise::kImag, {value}))});
  }
  const bool logical = reduction == Reduction::kAll || reduction == Reduction::kAny;
  const Tensor identity =
      logical ? dispatch<bool>(dtype,
                               [&](bool) { return Tensor::scalar(identity_of<bool>(reduction)); })
              : dispatch<float, double, int32_t, int64_t, uint8_t>(
                    dtype, [&]<class T>(T) { return Tensor::scalar(identity_of<T>(reduction)); });
  AxisSet reduced;
  Shape result = value.shape();
  for (const int axis : axes) {
    reduced.set(axis);
    result.set(axis, 1);
  }
  if (value.elements() == 0) return broadcast(op, op.constant(identity), result);
  if (value.elements() == result.elements()) return value;

  const int64_t count = value.elements() / result.elements();
  const auto over_axes = [&](Value operand, int64_t divisor) {
    return reduce_axes(op, reducer_of(reduction), operand, reduced, result,
                       static_cast<double>(divisor));
  };
  if (reduction == Reduction::kMean && is_integer(dtype)) {
    // In 64 bits, as in TensorFlow, so that the sum does not wrap.
    const Value sum = over_axes(cast(op, value, DType::kInt64), 1);
    return cast(op, map(op, Elementwise::kDiv, {sum, op.constant(Tensor::scalar(count))}), dtype);
  }
  if (reduction == Reduction::kProd && dtype == DType::kUInt8) {  // no vector multiplies bytes
    return cast(op, over_axes(cast(op, value, DType::kInt32), 1), dtype);
  }
  return over_axes(value, reduction == Reduction::kMean ? count : 1);
}

}  // namespace treadle
