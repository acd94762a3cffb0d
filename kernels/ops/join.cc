// Ops that join tensors along an axis, and those that part them again.
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "graph/base/axes.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/rearrange.h"

namespace treadle {
namespace {

// An empty tensor divides into any number of parts, so only this bounds the work of planning them.
constexpr int64_t kMaxParts = 1 << 20;

constexpr int64_t kLeastTransposedRows = 64;

int64_t count_parts(Attributes& attributes, std::string_view name, int64_t least) {
  const auto count = attributes.get<int64_t>(name);
  if (count < least || count > kMaxParts) {
    fail("attribute '{}' is {}, but must be from {} to {}", name, count, least, kMaxParts);
  }
  return count;
}

// The `size` indices of `axis` from `first` on.
Value part_of(Lowering& op, Value value, int axis, int64_t first, int64_t size) {
  const Strides strides = strides_of(value.shape());
  Shape shape = value.shape();
  shape.set(axis, size);
  return strided(op, value, shape, strides, first * strides[axis]);
}

// Gives all the equal parts of `axis` as outputs, in the shape `part`.
void output_parts(Lowering& op, Value value, int axis, int64_t count, const Shape& part) {
  const int64_t rows = value.shape().slice(0, axis).elements();
  const int64_t width = axes_from(value.shape(), axis).elements() / count;
  // Parts this narrow would each read every cache line. One transpose reads it once, with vectors.
  const int64_t bytes = width * static_cast<int64_t>(size_of(value.dtype()));
  if (rows >= kLeastTransposedRows && bytes > 0 && bytes <= 8 && count * bytes >= 16) {
    const Value parts = move_axis(op, op.reshape(value, {rows, count, width}), 1, 0);
    for (int64_t i = 0; i < count; ++i) op.output(op.view(parts, part, i * rows * width));
    return;
  }
  const int64_t size = value.shape()[axis] / count;
  for (int64_t i = 0; i < count; ++i) {
    op.output(op.reshape(part_of(op, value, axis, i * size, size), part));
  }
}

struct Concat {
  void lower(Lowering& op) const {
    const std::span<const Value> inputs = op.inputs();
    const auto values = inputs.subspan(axis_first ? 1 : 0, inputs.size() - 1);
    require_min_rank(values[0], 1, "each tensor");
    const int64_t axis = resolve_int(op, axis_first ? inputs.front() : inputs.back());
    op.output(concatenate(op, values, normalize_axis(axis, values[0].rank())));
  }

  OpenSizes infer(Inference& op) const {
    const int first = axis_first ? 1 : 0;
    const int64_t axis = op.one_int(axis_first ? 0 : op.num_inputs() - 1);
    OpenSizes sizes = op.sizes(first);
    for (int i = 1; i < op.num_inputs() - 1; ++i) {
      OpenSizes next = op.sizes(first + i, static_cast<int>(sizes.size()));
      const int64_t joined = size_sum(*axis_of(sizes, axis), *axis_of(next, axis));
      std::ranges::transform(sizes, next, sizes.begin(), std::ranges::max);
      *axis_of(sizes, axis) = joined;
    }
    return sizes;
  }

  bool axis_first;
};

struct Pack {
  explicit Pack(Attributes& attributes) : given_axis(attributes.get<int64_t>("axis", 0)) {}

  void lower(Lowering& op) const {
    const Shape& item = op.input(0).shape();
    const int axis = normalize_axis(given_axis, item.rank() + 1);
    const Shape layer = with_axis(item, axis, 1);
    std::vector<Value> layers;
    layers.reserve(op.inputs().size());
    for (const Value input : op.inputs()) {
      require_same_shape(op.input(0), input);
      layers.push_back(op.reshape(input, layer));
    }
    op.output(concatenate(op, layers, axis));
  }

  OpenSizes infer(Inference& op) const {
    return with_new_axis(op.sizes(0), given_axis, op.num_inputs());
  }

  int64_t given_axis;
};

struct Unpack {
  explicit Unpack(Attributes& attributes)
      : count(count_parts(attributes, "num", 0)), given_axis(attributes.get<int64_t>("axis", 0)) {}

  void lower(Lowering& op) const {
    const Value input = op.input(0);
    const int axis = normalize_axis(given_axis, input.rank());
    if (input.shape()[axis] != count) {
      fail("axis {} of shape {} does not have size {}", axis, input.shape(), count);
    }
    if (count > 0) output_parts(op, input, axis, count, without_axis(input.shape(), axis));
  }

  OpenSizes infer(Inference& op) const {
    OpenSizes sizes = op.sizes(0);
    sizes.erase(axis_of(sizes, given_axis));
    return sizes;
  }

  int64_t count;
  int64_t given_axis;
};

struct Split {
  explicit Split(Attributes& attributes) : count(count_parts(attributes, "num_split", 1)) {}

  void lower(Lowering& op) const {
    const Value input = op.input(1);
    const int axis = normalize_axis(resolve_int(op, op.input(0)), input.rank());
    if (input.shape()[axis] % count != 0) {
      fail("axis {} of shape {} does not divide into {} equal parts", axis, input.shape(), count);
    }
    Shape part = input.shape();
    part.set(axis, part[axis] / count);
    output_parts(op, input, axis, count, part);
  }

  OpenSizes infer(Inference& op) const {
    OpenSizes sizes = op.sizes(1);
    int64_t& size = *axis_of(sizes, op.one_int(0));
    size = size_quotient(size, count);
    return sizes;
  }

  int64_t count;
};

struct SplitV {
  explicit SplitV(Attributes& attributes) : count(count_parts(attributes, "num_split", 1)) {}

  void lower(Lowering& op) const {
    const Value input = op.input(0);
    const int axis = normalize_axis(resolve_int(op, op.input(2)), input.rank());
    if (op.input(1).shape() != Shape{count}) {
      fail("it needs a vector of {} sizes, but got shape {}", count, op.input(1).shape());
    }
    const std::vector<int64_t> sizes = resolve_ints(op, as_indices(op, op.input(1)));

    // One size may be -1, for what the others leave.
    const int64_t open = std::ranges::count(sizes, -1);
    int64_t rest = input.shape()[axis];
    for (const int64_t size : sizes) {
      rest = size < -1 || rest < 0 ? -1 : rest - std::max<int64_t>(size, 0);
    }
    if (open > 1 || rest < 0 || (open == 0 && rest > 0)) {
      fail("sizes [{}] do not add up to axis {} of shape {}", fmt::join(sizes, ","), axis,
           input.shape());
    }
    int64_t first = 0;
    for (const int64_t given : sizes) {
      const int64_t size = given < 0 ? rest : given;
      op.output(part_of(op, input, axis, first, size));
      first += size;
    }
  }

  static OpenSizes infer(Inference& op) {
    OpenSizes sizes = op.sizes(0);
    const OpenSizes parts = op.elements_as_sizes(1);
    *axis_of(sizes, op.one_int(2)) = op.port() < std::ssize(parts) ? parts[op.port()] : kOpenSize;
    return sizes;
  }

  int64_t count;
};

}  // namespace

template <>
void add_ops<OpFamily::kJoin>(OpTable& table) {
  table.add<Concat>("Concat", "int32, N*T -> T", /*axis_first=*/true).with(kMovesElements);
  table.add<Concat>("ConcatV2", "N*T, Tidx -> T", /*axis_first=*/false).with(kMovesElements);
  table.add<Pack>("Pack", "N*T -> T").with(kMovesElements);
  table.add<Unpack>("Unpack", "T -> num*T (output)").with(kMovesElements);
  table.add<Split>("Split", "int32, T -> num_split*T (output)");
  table.add<SplitV>("SplitV", "T, Tlen, int32 -> num_split*T (output)");
}

}  // namespace treadle
