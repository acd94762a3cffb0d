// Ops that tell, change or compute with shapes. None of them runs a step.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "graph/base/axes.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

Value int_vector(Lowering& op, DType dtype, std::span<const int64_t> values) {
  return op.constant(from_ints(dtype, {std::ssize(values)}, values));
}

Value int_scalar(Lowering& op, DType dtype, int64_t value) {
  return op.constant(from_ints(dtype, {}, {&value, 1}));
}

Shape resolve_shape_vector(Lowering& op, Value value) {
  require_rank(value, 1, "a shape");
  return resolve_shape(op, value);
}

// Shape and ShapeN.
struct ShapeOf {
  explicit ShapeOf(Attributes& attributes)
      : type(attributes.get<DType>("out_type", DType::kInt32)) {}

  void lower(Lowering& op) const {
    for (const Value input : op.inputs()) op.output(int_vector(op, type, input.shape()));
  }

  static OpenSizes infer(Inference& op) {
    if (op.port() >= op.num_inputs()) throw UnknownRank();
    const std::optional<OpenSizes>& sizes = op.shape(op.port()).sizes;
    if (!sizes) return {kOpenSize};
    op.set_elements(*sizes);
    return {std::ssize(*sizes)};
  }

  DType type;
};

struct Size {
  explicit Size(Attributes& attributes) : type(attributes.get<DType>("out_type", DType::kInt32)) {}

  void lower(Lowering& op) const { op.output(int_scalar(op, type, op.input(0).elements())); }

  DType type;
};

struct Rank {
  void lower(Lowering& op) const { op.output(int_scalar(op, DType::kInt32, op.input(0).rank())); }
};

int64_t product_of_positive(std::span<const int64_t> sizes) {
  Shape positive;
  for (const int64_t size : sizes) positive.push_back(std::max<int64_t>(size, 1));
  return positive.elements();
}

struct Reshape {
  void lower(Lowering& op) const {
    const Value input = op.input(0);
    if (op.input(1).rank() > 1) require_rank(op.input(1), 1, "the new shape");
    const std::vector<int64_t> asked = resolve_ints(op, op.input(1));
    if (std::ranges::count(asked, -1) > 1) {
      fail("only one size may be -1, but the new shape is [{}]", fmt::join(asked, ","));
    }
    std::vector<int64_t> sizes = asked;
    if (const auto unknown = std::ranges::find(sizes, -1); unknown != sizes.end()) {
      // Where both shapes have a 0, the other sizes still decide the unknown one.
      const bool has_zero = std::ranges::count(asked, 0) > 0;
      *unknown = (has_zero ? product_of_positive(input.shape()) : input.elements()) /
                 product_of_positive(asked);
    }
    const Shape shape(sizes);
    if (shape.elements() != input.elements()) {
      fail("the {} elements of shape {} do not make shape [{}]", input.elements(), input.shape(),
           fmt::join(asked, ","));
    }
    op.output(op.reshape(input, shape));
  }

  static OpenSizes infer(Inference& op) {
    OpenSizes sizes = op.elements_as_sizes(1);
    if (std::ranges::count(sizes, kOpenSize) != 1 || !op.shape(0).sizes) return sizes;
    const auto product = [](const OpenSizes& all) {
      return std::accumulate(all.begin(), all.end(), int64_t{1}, size_product);
    };
    int64_t& open = *std::ranges::find(sizes, kOpenSize) = 1;
    open = size_quotient(product(op.sizes(0)), product(sizes));
    return sizes;
  }
};

struct Squeeze {
  explicit Squeeze(Attributes& attributes)
      : axes(attributes.get<std::vector<int64_t>>("squeeze_dims", {})) {}

  void lower(Lowering& op) const {
    op.output(op.reshape(op.input(0), squeezed_shape(op.input(0).shape(), axes)));
  }

  // A mask's indices go from Where through this to a Gather.
  bool lower_pending(Lowering& op) const {
    op.emit_dynamic(work::PendingSqueeze{axes}, op.inputs(), 1);
    return true;
  }

  OpenSizes infer(Inference& op) const {
    OpenSizes sizes = op.sizes(0);
    // An open size may be 1.
    if (axes.empty() && std::ranges::count(sizes, kOpenSize) > 0) throw UnknownRank();
    const int64_t gone = axes.empty() ? 1 : kOpenSize - 1;
    for (const int64_t axis : axes) *axis_of(sizes, axis) = gone;
    std::erase(sizes, gone);
    return sizes;
  }

  std::vector<int64_t> axes;
};

struct ExpandDims {
  void lower(Lowering& op) const {
    const Value input = op.input(0);
    const int axis = normalize_axis(resolve_int(op, op.input(1)), input.rank() + 1);
    op.output(op.reshape(input, with_axis(input.shape(), axis, 1)));
  }

  static OpenSizes infer(Inference& op) { return with_new_axis(op.sizes(0), op.one_int(1), 1); }
};

struct BroadcastArgs {
  void lower(Lowering& op) const {
    const Shape a = resolve_shape_vector(op, op.input(0));
    const Shape b = resolve_shape_vector(op, op.input(1));
    op.output(int_vector(op, op.input(0).dtype(), broadcast_shape(a, b)));
  }
};

// The axes over which each operand's gradient is summed.
struct BroadcastGradientArgs {
  void lower(Lowering& op) const {
    const Shape a = resolve_shape_vector(op, op.input(0));
    const Shape b = resolve_shape_vector(op, op.input(1));
    const int rank = broadcast_shape(a, b).rank();
    for (const Shape& shape : {a, b}) {
      const int missing = rank - shape.rank();
      std::vector<int64_t> axes;
      for (int axis = 0; axis < rank && a != b; ++axis) {
        if (axis < missing || shape[axis - missing] == 1) axes.push_back(axis);
      }
      op.output(int_vector(op, op.input(0).dtype(), axes));
    }
  }
};

// Where each input of a concatenation begins in the result.
struct ConcatOffset {
  void lower(Lowering& op) const {
    require_rank(op.input(0), 0, "the axis");
    Shape joined = resolve_shape_vector(op, op.input(1));
    const int axis = normalize_axis(resolve_int(op, op.input(0)), joined.rank());
    joined.set(axis, 0);
    std::vector<int64_t> offset(joined.rank());
    for (const Value input : op.inputs().subspan(1)) {
      offset[axis] = joined[axis];
      op.output(int_vector(op, input.dtype(), offset));
      joined = concatenated_shape(joined, resolve_shape_vector(op, input), axis);
    }
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kShape>(OpTable& table) {
  table.add<ShapeOf>("Shape", "T -> out_type=int32").with(kCpuOnly);
  table.add<ShapeOf>("ShapeN", "N*T -> N*out_type=int32 (output)").with(kCpuOnly);
  table.add<Size>("Size", "T -> out_type=int32").with(kCpuOnly);
  table.add<Rank>("Rank", "T -> int32").with(kCpuOnly);
  table.add<Reshape>("Reshape", "T, Tshape -> T").with(kMovesElements);
  table.add<Squeeze>("Squeeze", "T -> T").with(kMovesElements | kTakesPending);
  table.add<ExpandDims>("ExpandDims", "T, Tdim -> T").with(kMovesElements);
  table.add<BroadcastArgs>("BroadcastArgs", "T, T -> T").with(kCpuOnly);
  table.add<BroadcastGradientArgs>("BroadcastGradientArgs", "T, T -> T, T (r0, r1)").with(kCpuOnly);
  table.add<ConcatOffset>("ConcatOffset", "int32, N*shape_type -> N*shape_type (offset)")
      .with(kCpuOnly);
}

}  // namespace treadle
