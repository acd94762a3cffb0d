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

}  // namespace treadle
