#include "kernels/ops/lowering/map.h"

#include <algorithm>
#include <array>

#include "graph/base/dispatch.h"

namespace treadle {
namespace {

using enum Elementwise;

DType result_type(Elementwise function, DType operand) {
  constexpr std::array kTests{kIsNan, kIsInf, kIsFinite, kEqual, kNotEqual, kLess, kLessEqual};
  if (std::ranges::find(kTests, function) != kTests.end()) return DType::kBool;
  if (function == kImag || function == kComplexAbs) return DType::kFloat32;
  return function == kComplex ? DType::kComplex64 : operand;
}

// The size of an axis that is counted from the end, as broadcasting sees it.
int64_t size_from_end(const Shape& shape, int back) {
  return back <= shape.rank() ? shape[shape.rank() - back] : 1;
}

Value emit_map(Lowering& op, Elementwise function, std::span<const Value> operands,
               const TensorType& type) {
  Value output;
  op.emit(work::Map{function, operands.back().dtype(), type.dtype}, operands, {&type, 1},
          {&output, 1});
  return output;
}

Value emit_cast(Lowering& op, Value value, DType dtype) {
  return emit_map(op, kCast, {&value, 1}, {dtype, value.shape()});
}

}  // namespace

Value map(Lowering& op, Elementwise function, std::span<const Value> operands) {
  const DType dtype = operands.back().dtype();
  Shape shape = operands[0].shape();
  for (size_t i = 0; i < operands.size(); ++i) {
    const DType wanted = function == kSelect && i == 0 ? DType::kBool : dtype;
    if (operands[i].dtype() != wanted) {
      fail("an operand is of type {}, but must be {}", operands[i].dtype(), wanted);
    }
    if (operands[i].shape() != shape) shape = broadcast_shape(shape, operands[i].shape());
  }
  const DType result = result_type(function, dtype);
  if (is_half(dtype) && function != kSelect) {
    std::vector<Value> wide;
    for (const Value operand : operands) wide.push_back(widened(op, operand));
    return cast(op, map(op, function, wide), result);
  }
  if (!op.supports(work::Map{function, dtype, dtype})) fail("type {} is not supported", dtype);
  return emit_map(op, function, operands, {result, shape});
}

Value cast(Lowering& op, Value value, DType dtype) {
  const DType from = value.dtype();
  if (from == dtype) return value;
  if (op.supports(work::Map{kCast, from, dtype})) return emit_cast(op, value, dtype);
  const bool through_float32 = (is_half(from) || is_half(dtype)) &&
                               op.supports(work::Map{kCast, from, DType::kFloat32}) &&
                               op.supports(work::Map{kCast, DType::kFloat32, dtype});
  if (!through_float32) fail("a cast from {} to {} is not supported", from, dtype);
  return emit_cast(op, emit_cast(op, value, DType::kFloat32), dtype);
}

void require_all(Lowering& op, Value flags, std::string message) {
  if (flags.elements() == 0) return;
  op.emit(work::RequireAll{flags.elements(), std::move(message)}, {&flags, 1}, {}, {});
}

Value as_indices(Lowering& op, Value value) {
  if (!is_integer(value.dtype())) fail("indices must be integers, not {}", value.dtype());
  const bool narrow = size_of(value.dtype()) < sizeof(int32_t) || value.dtype() == DType::kInt32;
  return cast(op, value, narrow ? DType::kInt32 : DType::kInt64);
}

Value broadcast(Lowering& op, Value value, const Shape& shape) {
  bool fits = value.rank() <= shape.rank();
  for (int back = 1; fits && back <= value.rank(); ++back) {
    const int64_t size = size_from_end(value.shape(), back);
    fits = size == 1 || size == size_from_end(shape, back);
  }
  if (!fits) fail("shape {} does not broadcast to {}", value.shape(), shape);
  if (is_object(value.dtype())) fail("type {} is not supported", value.dtype());
  if (value.elements() == shape.elements()) return op.reshape(value, shape);
  return emit_map(op, kCopy, {&value, 1}, {value.dtype(), shape});
}

Value along_axis(Lowering& op, Value vector, int axis, int rank) {
  Shape shape{vector.elements()};
  while (shape.rank() < rank - axis) shape.push_back(1);
  return shape == vector.shape() ? vector : op.reshape(vector, shape);
}

Value scalar(Lowering& op, DType dtype, double value) {
  if (is_half(dtype) || dtype == DType::kComplex64) {
    return cast(op, scalar(op, DType::kFloat32, value), dtype);
  }
  return dispatch<float, double, int32_t, int64_t, bool, uint8_t, int8_t, int16_t, uint16_t,
                  uint32_t, uint64_t>(
      dtype, [&]<class T>(T) { return op.constant(Tensor::scalar(static_cast<T>(value))); });
}

std::optional<Shape> try_broadcast_shape(const Shape& a, const Shape& b) {
  Shape shape;
  for (int back = std::max(a.rank(), b.rank()); back > 0; --back) {
    const int64_t of_a = size_from_end(a, back);
    const int64_t of_b = size_from_end(b, back);
    if (of_a != of_b && of_a != 1 && of_b != 1) return std::nullopt;
    shape.push_back(of_a == 1 ? of_b : of_a);
  }
  return shape;
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  const std::optional<Shape> shape = try_broadcast_shape(a, b);
  if (!shape) fail("shapes {} and {} do not broadcast", a, b);
  return *shape;
}

}  // namespace treadle
