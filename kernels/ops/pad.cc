// Ops that put a border around a tensor.
#include <algorithm>
#include <vector>

#include "graph/base/axes.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/rearrange.h"

namespace treadle {
namespace {

// Input 0 within its result, by the paddings of input 1.
struct Frame {
  explicit Frame(Lowering& op) : inner(op.input(0).shape()) {
    if (op.input(1).shape() != Shape{inner.rank(), 2}) {
      fail("the paddings of shape {} must have shape [{},2], not {}", inner, inner.rank(),
           op.input(1).shape());
    }
    const std::vector<int64_t> paddings = resolve_ints(op, op.input(1));
    for (int axis = 0; axis < inner.rank(); ++axis) {
      before[axis] = paddings[size_t{2} * axis];
      after[axis] = paddings[size_t{2} * axis + 1];
      outer.push_back(padded_size(inner[axis], before[axis], after[axis]));
    }
    strides = strides_of(outer);
  }

  CopyGeometry interior() const {
    CopyGeometry geometry = CopyGeometry::of(inner, strides_of(inner), strides);
    for (int axis = 0; axis < inner.rank(); ++axis) geometry.to += before[axis] * strides[axis];
    return geometry;
  }

  // `size` indices of `axis` from `first` on, across the interior of the outer axes and the whole
  // of the inner ones. Those of all axes tile the border. The source is left at one element.
  CopyGeometry slab(int axis, int64_t first, int64_t size) const {
    CopyGeometry geometry{.to = first * strides[axis]};
    for (int i = 0; i < axis; ++i) {
      geometry.to += before[i] * strides[i];
      geometry.add({inner[i], 0, strides[i]});
    }
    geometry.add({size, 0, strides[axis]});
    geometry.add({strides[axis], 0, 1});
    return geometry;
  }

  Shape inner;
  Shape outer;
  Strides before{};
  Strides after{};
  Strides strides{};
};

OpenSizes padded_sizes(Inference& op) {
  const OpenSizes paddings = op.elements_as_sizes(1);
  OpenSizes sizes = op.sizes(0, static_cast<int>(paddings.size() / 2));
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    sizes[axis] = size_sum(sizes[axis], size_sum(paddings[2 * axis], paddings[2 * axis + 1]));
  }
  return sizes;
}

// Pad and PadV2.
struct Pad {
  void lower(Lowering& op) const {
    const Value input = op.input(0);
    const Value filler = op.inputs().size() > 2 ? op.input(2) : zero(op, input.dtype());
    require_rank(filler, 0, "the padding value");
    const Frame frame(op);
    if (frame.outer.elements() == input.elements()) {
      return op.output(op.reshape(input, frame.outer));
    }

    std::vector<Copy> copies{{0, frame.interior()}};
    for (int axis = 0; axis < input.rank(); ++axis) {
      const int64_t before = frame.before[axis];
      copies.push_back({1, frame.slab(axis, 0, before)});
      copies.push_back({1, frame.slab(axis, before + frame.inner[axis], frame.after[axis])});
    }
    const auto padding = op.inputs().size() > 2
                             ? std::nullopt
                             : Padding::of(frame.inner, frame.outer, {},
                                           std::span(frame.before).subspan(1), Padding::Way::kInto);
    op.output(assemble(op, {input, filler}, frame.outer, copies, padding));
  }
  static constexpr auto infer = padded_sizes;
};

struct MirrorPad {
  explicit MirrorPad(Attributes& attributes)
      : skip(attributes.choice("mode", {"REFLECT", "SYMMETRIC"}) == "REFLECT" ? 1 : 0) {}

  // Fills a slab from the result itself, walking back along `axis` from `distance` further on.
  static Copy mirror(CopyGeometry slab, int axis, int64_t distance) {
    for (int i = 0; i < slab.rank; ++i) slab.axes[i].from = slab.axes[i].to * (i == axis ? -1 : 1);
    slab.from = slab.to + distance * slab.axes[axis].to;
    return {Copy::kResult, slab};
  }

  void lower(Lowering& op) const {
    const Value input = op.input(0);
    const Frame frame(op);
    std::vector<Copy> copies{{0, frame.interior()}};
    // Inner axes come first, since the slabs of outer ones mirror their borders too.
    for (int axis = input.rank() - 1; axis >= 0; --axis) {
      const int64_t before = frame.before[axis];
      const int64_t after = frame.after[axis];
      const int64_t size = frame.inner[axis];
      if (std::max(before, after) > std::max<int64_t>(size - skip, 0)) {
        fail("paddings of {} and {} are too wide to mirror axis {} of shape {}", before, after,
             axis, frame.inner);
      }
      copies.push_back(mirror(frame.slab(axis, 0, before), axis, 2 * before - 1 + skip));
      copies.push_back(mirror(frame.slab(axis, before + size, after), axis, -1 - skip));
    }
    op.output(frame.outer == frame.inner ? input : assemble(op, {input}, frame.outer, copies));
  }
  static constexpr auto infer = padded_sizes;

  int64_t skip;  // 1 if the edge itself is not repeated
};

}  // namespace

template <>
void add_ops<OpFamily::kPad>(OpTable& table) {
  table.add<Pad>("Pad", "T, Tpaddings -> T");
  table.add<Pad>("PadV2", "T, Tpaddings, T -> T");
  table.add<MirrorPad>("MirrorPad", "T, Tpaddings -> T");
}

}  // namespace treadle
