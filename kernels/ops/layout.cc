// Ops that put a tensor's elements in another order.
#include <algorithm>
#include <array>
#include <vector>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/rearrange.h"

namespace treadle {
namespace {

std::vector<int64_t> resolve_per_axis(Lowering& op, Value value, const Shape& shape,
                                      std::string_view what) {
  if (value.shape() != Shape{shape.rank()}) {
    fail("{} must have an entry for each axis of {}, but has shape {}", what, shape, value.shape());
  }
  return resolve_ints(op, value);
}

struct Transpose {
  void lower(Lowering& op) const {
    const Value input = op.input(0);
    const auto order = resolve_per_axis(op, op.input(1), input.shape(), "the permutation");
    op.output(transpose(op, input, distinct_axes(order, input.rank())));
  }

  static OpenSizes infer(Inference& op) {
    const std::vector<int64_t> order = op.ints(1);
    OpenSizes input = op.sizes(0, static_cast<int>(order.size()));
    OpenSizes sizes = order;
    for (int64_t& axis : sizes) axis = *axis_of(input, axis);
    return sizes;
  }
};

struct ConjugateTranspose : Transpose {
  void lower(Lowering& op) const {
    const Value moved = op.nested(op.inputs(), [&] { Transpose::lower(op); })[0];
    op.output(moved.dtype() == DType::kComplex64 ? map(op, Elementwise::kConj, {moved}) : moved);
  }
};

// The shifts of an axis that is named twice add up.
struct Roll {
  static void lower(Lowering& op) {
    Value x = op.input(0);
    require_min_rank(x, 1, "the input");
    if (op.input(1).rank() > 1 || op.input(1).shape() != op.input(2).shape()) {
      fail(
          "the shifts and the axes must be scalars, or vectors of one length, but have shapes {} "
          "and {}",
          op.input(1).shape(), op.input(2).shape());
    }
    const std::vector<int64_t> shifts = resolve_ints(op, op.input(1));
    const std::vector<int64_t> axes = resolve_ints(op, op.input(2));
    const Shape shape = x.shape();
    const Strides strides = strides_of(shape);
    Strides totals{};
    for (size_t i = 0; i < axes.size(); ++i) {
      const int axis = normalize_axis(axes[i], x.rank());
      const int64_t size = shape.elements() == 0 ? 1 : shape[axis];
      totals[axis] = (totals[axis] + shifts[i] % size + size) % size;
    }
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const int64_t shift = totals[axis];
      if (shift == 0) continue;
      const auto move = [&](int64_t from, int64_t to, int64_t length) {
        Shape part = shape;
        part.set(axis, length);
        CopyGeometry geometry = CopyGeometry::of(part, strides, strides);
        geometry.from = from * strides[axis];
        geometry.to = to * strides[axis];
        return Copy{0, geometry};
      };
      const int64_t rest = shape[axis] - shift;
      x = assemble(op, {x}, shape, std::array{move(0, shift, rest), move(rest, 0, shift)});
    }
    op.output(x);
  }
  static constexpr auto infer = like_first_input;
};

struct Reverse {
  void lower(Lowering& op) const {
    const Value input = op.input(0);
    // TensorFlow does not look at the axes of these.
    if (input.rank() == 0 || input.elements() == 0) return op.output(input);
    require_rank(op.input(1), 1, "the list of axes");
    Strides strides = strides_of(input.shape());
    int64_t offset = 0;
    for (const int axis : distinct_axes(resolve_ints(op, op.input(1)), input.rank())) {
      offset += (input.shape()[axis] - 1) * strides[axis];
      strides[axis] = -strides[axis];
    }
    op.output(strided(op, input, input.shape(), strides, offset));
  }
  static constexpr auto infer = like_first_input;
};

struct Tile {
  void lower(Lowering& op) const {
    const Value input = op.input(0);
    const Shape& tile = input.shape();
    const auto multiples = resolve_per_axis(op, op.input(1), tile, "the list of multiples");
    Shape shape;
    bool broadcasts = true;
    for (int axis = 0; axis < tile.rank(); ++axis) {
      if (multiples[axis] < 0) fail("multiple {} must not be negative", multiples[axis]);
      shape.push_back(Shape{multiples[axis], tile[axis]}.elements());
      broadcasts = broadcasts && (tile[axis] == 1 || multiples[axis] == 1);
    }
    // As a broadcast it can fuse into whatever reads it, and never be written out.
    if (broadcasts && shape != tile) return op.output(broadcast(op, input, shape));

    const Strides to = strides_of(shape);
    CopyGeometry geometry = CopyGeometry::of(tile, strides_of(tile), to);
    for (int axis = 0; axis < tile.rank() && shape.elements() > 0; ++axis) {
      geometry.add({multiples[axis], 0, tile[axis] * to[axis]});
    }
    op.output(copy_or_view(op, input, shape, geometry));
  }

  static OpenSizes infer(Inference& op) {
    OpenSizes sizes = op.elements_as_sizes(1);
    std::ranges::transform(sizes, op.sizes(0, static_cast<int>(sizes.size())), sizes.begin(),
                           size_product);
    return sizes;
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kLayout>(OpTable& table) {
  table.add<Transpose>("Transpose", "T, Tperm -> T");
  table.add<ConjugateTranspose>("ConjugateTranspose", "T, Tperm -> T");
  table.add<Roll>("Roll", "T, Tshift, Taxis -> T");
  table.add<Reverse>("ReverseV2", "T, Tidx -> T");
  table.add<Tile>("Tile", "T, Tmultiples -> T");
}

}  // namespace treadle
