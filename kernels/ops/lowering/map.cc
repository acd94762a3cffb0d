#include "kernels/ops/lowering/map.h"

#include <algorithm>
#include <array>
#include <span>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/cpu/elementwise/loops.h"

namespace treadle {
namespace {

using enum Elementwise;

bool gives_bool(Elementwise function) {
  constexpr std::array kTests{kIsNan, kIsInf, kIsFinite, kEqual, kNotEqual, kLess, kLessEqual};
  return std::ranges::find(kTests, function) != kTests.end();
}

bool is_16_bit_float(DType dtype) { return is_floating(dtype) && size_of(dtype) == 2; }

// The size of an axis that is counted from the end, as broadcasting sees it.
int64_t size_from_end(const Shape& shape, int back) {
  return back <= shape.rank() ? shape[shape.rank() - back] : 1;
}

Value emit_cast(Lowering& op, Value value, DType dtype) {
  return op.emit_map(kCast, {&value, 1}, {dtype, value.shape()});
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
  if (find_loop(function, dtype, dtype) == nullptr) fail("type {} is not supported", dtype);
  return op.emit_map(function, operands, {gives_bool(function) ? DType::kBool : dtype, shape});
}

Value cast(Lowering& op, Value value, DType dtype) {
  const DType from = value.dtype();
  if (from == dtype) return value;
  if (find_loop(kCast, from, dtype) != nullptr) return emit_cast(op, value, dtype);
  const bool through_float32 = (is_16_bit_float(from) || is_16_bit_float(dtype)) &&
                               find_loop(kCast, from, DType::kFloat32) != nullptr &&
                               find_loop(kCast, DType::kFloat32, dtype) != nullptr;
  if (!through_float32) fail("a cast from {} to {} is not supported", from, dtype);
  return emit_cast(op, emit_cast(op, value, DType::kFloat32), dtype);
}

Value broadcast(Lowering& op, Value value, const Shape& shape) {
  bool fits = value.rank() <= shape.rank();
  for (int back = 1; fits && back <= value.rank(); ++back) {
    const int64_t size = size_from_end(value.shape(), back);
    fits = size == 1 || size == size_from_end(shape, back);
  }
  if (!fits) fail("shape {} does not broadcast to {}", value.shape(), shape);
  if (value.dtype() == DType::kList) fail("type {} is not supported", value.dtype());
  if (value.elements() == shape.elements()) return op.reshape(value, shape);
  return op.emit_map(kCopy, {&value, 1}, {value.dtype(), shape});
}

Value along_axis(Lowering& op, Value vector, int axis, int rank) {
  Shape shape{vector.elements()};
  while (shape.rank() < rank - axis) shape.push_back(1);
  return shape == vector.shape() ? vector : op.reshape(vector, shape);
}

Value scalar(Lowering& op, DType dtype, double value) {
  Tensor tensor = Tensor::uninitialized(dtype, {});
  const auto narrow = static_cast<float>(value);
  const bool from_narrow = is_16_bit_float(dtype);
  const simd::Loop convert =
      find_loop(kCast, from_narrow ? DType::kFloat32 : DType::kFloat64, dtype);
  if (convert == nullptr) fail("type {} is not supported", dtype);
  convert(tensor.data(), from_narrow ? static_cast<const void*>(&narrow) : &value, nullptr, nullptr,
          1);
  return op.constant(std::move(tensor));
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
