#include "kernels/ops/lowering/rearrange.h"

#include <array>
#include <vector>

#include "graph/base/axes.h"

namespace treadle {

Value transpose(Lowering& op, Value value, std::span<const int> permutation) {
  const Strides dense = strides_of(value.shape());
  Strides sizes{};
  Strides strides{};
  for (size_t i = 0; i < permutation.size(); ++i) {
    sizes[i] = value.shape()[permutation[i]];
    strides[i] = dense[permutation[i]];
  }
  return strided(op, value, Shape(std::span(sizes).first(permutation.size())), strides, 0);
}

Value move_axis(Lowering& op, Value value, int from, int to) {
  std::array<int, Shape::kMaxRank> order{};
  for (int axis = 0, next = 0; axis < value.rank(); ++axis) {
    if (next == from) ++next;
    order[axis] = axis == to ? from : next++;
  }
  return transpose(op, value, std::span(order).first(value.rank()));
}

Value strided(Lowering& op, Value value, const Shape& shape, std::span<const int64_t> strides,
              int64_t offset) {
  const Strides dense = strides_of(shape);
  CopyGeometry geometry{.from = offset};
  for (int i = 0; i < shape.rank(); ++i) geometry.add({shape[i], strides[i], dense[i]});
  return copy_or_view(op, value, shape, geometry);
}

Value concatenate(Lowering& op, std::span<const Value> values, int axis) {
  const Value first = values.front();
  const int64_t inner = axes_from(first.shape(), axis + 1).elements();
  const auto element = static_cast<int64_t>(size_of(first.dtype()));
  std::vector<Value> parts;
  std::vector<int64_t> widths;
  TensorType type = first.type();
  for (const Value value : values.subspan(1)) {
    type.shape = concatenated_shape(type.shape, value.shape(), axis);
  }
  for (const Value value : values) {
    if (value.elements() == 0) continue;
    parts.push_back(value);
    widths.push_back(value.shape()[axis] * inner * element);
  }
  if (parts.size() <= 1) return op.reshape(parts.empty() ? first : parts[0], type.shape);
  const int64_t rows = type.shape.slice(0, axis).elements();
  Value joined;
  op.emit(work::Concatenation{rows, std::move(widths)}, parts, {&type, 1}, {&joined, 1});
  return joined;
}

Value assemble(Lowering& op, std::initializer_list<Value> inputs, const Shape& shape,
               std::span<const Copy> copies, const std::optional<Padding>& padding) {
  const DType dtype = inputs.begin()->dtype();
  work::Copies work{dtype, {}, padding};
  work.copies.reserve(copies.size());
  for (const auto& [source, geometry] : copies) {
    if (geometry.elements() > 0) work.copies.push_back({source, geometry.collapsed()});
  }
  return op.emit(std::move(work), inputs, {dtype, shape});
}

Value copy_or_view(Lowering& op, Value value, const Shape& shape, const CopyGeometry& geometry) {
  if (shape.elements() == 0) return op.reshape(value, shape);
  const CopyGeometry simple = geometry.collapsed();
  if (simple.rank == 0 || (simple.rank == 1 && simple.axes[0].from == simple.axes[0].to)) {
    return op.view(value, shape, simple.from - simple.to);
  }
  return op.emit(work::Copies{value.dtype(), {{0, simple}}}, {value}, {value.dtype(), shape});
}

std::vector<Copy> embedding(const Shape& input, const Shape& shape,
                            std::span<const CopyGeometry> places) {
  std::vector<Copy> copies;
  if (input.elements() < shape.elements()) copies.push_back({1, CopyGeometry::filling(shape)});
  for (const CopyGeometry& place : places) copies.push_back({0, place});
  return copies;
}

Value zero(Lowering& op, DType dtype) { return op.constant(Tensor::zeros(dtype, {})); }

}  // namespace treadle
