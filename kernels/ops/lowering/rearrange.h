// The data-movement vocabulary of ops. Each takes any element type, and is a view where the
// elements happen to lie in order already.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/ops/lowering/lowering.h"

namespace treadle {

// Axis i of the result is axis permutation[i] of `value`. The permutation must be valid.
Value transpose(Lowering& op, Value value, std::span<const int> permutation);

// Moves axis `from` so that it becomes axis `to`, as between channels first and last.
Value move_axis(Lowering& op, Value value, int from, int to);

// result[i, j, ...] = value's element number offset + i * strides[0] + j * strides[1] + ...
// Strides may be 0 or negative. Every element so named must exist.
Value strided(Lowering& op, Value value, const Shape& shape, std::span<const int64_t> strides,
              int64_t offset);

// Throws Error unless the shapes agree off `axis`, which is in [0, rank).
Value concatenate(Lowering& op, std::span<const Value> values, int axis);

// A tensor of the first input's type, written by `copies` in their order. They must cover it.
Value assemble(Lowering& op, std::initializer_list<Value> inputs, const Shape& shape,
               std::span<const Copy> copies, const std::optional<Padding>& padding = {});

// As assemble() for one copy, but a view if that moves nothing out of order.
Value copy_or_view(Lowering& op, Value value, const Shape& shape, const CopyGeometry& geometry);

// The copies that fill `shape` with input 1, but for where `places` put all of input 0.
std::vector<Copy> embedding(const Shape& input, const Shape& shape,
                            std::span<const CopyGeometry> places);

// A scalar of any type whose bytes are all 0.
Value zero(Lowering& op, DType dtype);

}  // namespace treadle
