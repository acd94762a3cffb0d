// The elementwise vocabulary of ops. The steps that these emit fuse with one another, and into a
// matmul or convolution, so an op made of several costs one pass over memory.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>

#include "kernels/ops/lowering/lowering.h"

namespace treadle {

// Applies `function`, broadcasting as NumPy does. Throws Error if the shapes do not broadcast, or
// the function does not take the operands' type. 16-bit floats are computed in float32.
Value map(Lowering& op, Elementwise function, std::span<const Value> operands);
inline Value map(Lowering& op, Elementwise function, std::initializer_list<Value> operands) {
  return map(op, function, std::span(operands.begin(), operands.size()));
}

Value cast(Lowering& op, Value value, DType dtype);

constexpr bool is_half(DType dtype) { return is_floating(dtype) && size_of(dtype) == 2; }

// A 16-bit float as float32, and any other value as it is.
inline Value widened(Lowering& op, Value value) {
  return is_half(value.dtype()) ? cast(op, value, DType::kFloat32) : value;
}

// A step that fails with `message` unless all of the bools are true.
void require_all(Lowering& op, Value flags, std::string message);

// `value` as int32 or int64. Throws Error unless it holds integers.
Value as_indices(Lowering& op, Value value);

Value broadcast(Lowering& op, Value value, const Shape& shape);

// A view of `vector` that broadcasts along `axis` of a tensor of this rank.
Value along_axis(Lowering& op, Value vector, int axis, int rank);

// A constant of rank 0.
Value scalar(Lowering& op, DType dtype, double value);

// The shape that both broadcast to. The first form throws Error if there is none.
Shape broadcast_shape(const Shape& a, const Shape& b);
std::optional<Shape> try_broadcast_shape(const Shape& a, const Shape& b);

}  // namespace treadle
