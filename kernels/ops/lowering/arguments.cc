#include "kernels/ops/lowering/arguments.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace treadle {

std::vector<int64_t> to_ints(const Tensor& tensor) {
  return dispatch<int32_t, int64_t>(tensor.dtype(), [&]<class T>(T) {
    const auto values = tensor.values<T>();
    return std::vector<int64_t>(values.begin(), values.end());
  });
}

Tensor from_ints(DType dtype, const Shape& shape, std::span<const int64_t> values) {
  return dispatch<int32_t, int64_t>(dtype, [&]<class T>(T) {
    Tensor tensor = Tensor::uninitialized(dtype, shape);
    T* out = tensor.values<T>().data();
    for (const int64_t value : values) {
      if (!std::in_range<T>(value)) fail("{} does not fit in {}", value, dtype);
      *out++ = static_cast<T>(value);
    }
    return tensor;
  });
}

int64_t resolve_int(Lowering& op, Value value) {
  if (value.elements() != 1) fail("expected one integer, but got shape {}", value.shape());
  return resolve_ints(op, value)[0];
}

std::vector<int64_t> resolve_ints(Lowering& op, Value value) {
  if (value.dtype() != DType::kInt32 && value.dtype() != DType::kInt64) {
    fail("sizes, axes and indices must be int32 or int64, not {}", value.dtype());
  }
  return to_ints(op.resolve(value));
}

Shape resolve_shape(Lowering& op, Value value) {
  if (value.rank() > 1) fail("sizes must be a vector, but have shape {}", value.shape());
  return Shape(resolve_ints(op, value));
}

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> distinct_axes(std::span<const int64_t> given, int rank) {
  std::vector<int> axes;
  for (const int64_t entry : given) {
    const int axis = normalize_axis(entry, rank);
    if (std::ranges::count(axes, axis) > 0) {
      fail("axis {} comes twice in [{}]", axis, fmt::join(given, ","));
    }
    axes.push_back(axis);
  }
  return axes;
}

void require_rank(Value value, int rank, std::string_view what) {
  if (value.rank() != rank) {
    fail("{} must have rank {}, but has shape {}", what, rank, value.shape());
  }
}

void require_min_rank(Value value, int rank, std::string_view what) {
  if (value.rank() < rank) {
    fail("{} must have rank {} or more, but has shape {}", what, rank, value.shape());
  }
}

Value as_single(Value value, std::string_view what) {
  if (value.elements() != 1) require_rank(value, 0, what);
  return value;
}

void require_same_shape(Value a, Value b) {
  if (a.shape() != b.shape()) {
    fail("the inputs must have one shape, but have {} and {}", a.shape(), b.shape());
  }
}

void require_floating(Value value) {
  if (!is_floating(value.dtype())) fail("type {} is not supported", value.dtype());
}

}  // namespace treadle
