// Slices, their gradients and assignments to them. Bounds that are fed or computed are read as the
// step runs: a loop over x[:, i] has one plan, not one for each i.
#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/rearrange.h"
#include "kernels/ops/lowering/variable.h"

namespace treadle {
namespace {

// A slice's bounds, which its step gets as inputs 1 and 2.
struct Bounds {
  Value begin;
  Value end;

  template <class Rule>
  std::optional<Region> fixed_region(Lowering& op, const Rule& rule) const {
    const std::optional<Tensor> first = op.resolve_if_fixed(begin);
    const std::optional<Tensor> last = first ? op.resolve_if_fixed(end) : std::nullopt;
    if (!first || !last) return std::nullopt;
    return rule.region(Indices(*first), Indices(*last));
  }
};

template <class Rule>
void lower_slice(Lowering& op, const Bounds& bounds, const Rule& rule) {
  const Value input = op.input(0);
  if (const std::optional<Region> region = bounds.fixed_region(op, rule)) {
    return op.output(copy_or_view(op, input, region->shape, region->extraction()));
  }
  // A step with an empty result would be dropped, and its check of the bounds with it.
  if (const auto sliding = rule.sliding(); sliding && sliding->region.shape.elements() > 0) {
    return op.output(op.emit(work::SlidingSlice{input.dtype(), bounds.begin.dtype(), *sliding},
                             {input, bounds.begin}, {input.dtype(), sliding->region.shape}));
  }
  op.emit_dynamic(work::Slice{input.type(), bounds.begin.dtype(), rule},
                  std::array{input, bounds.begin, bounds.end}, 1);
}

struct Slice {
  void lower(Lowering& op) const {
    const Shape& input = op.input(0).shape();
    if (op.input(1).shape() != Shape{input.rank()} || op.input(2).shape() != Shape{input.rank()}) {
      fail("begin and size need an entry for each axis of {}, but have shapes {} and {}", input,
           op.input(1).shape(), op.input(2).shape());
    }
    const Value begin = as_indices(op, op.input(1));
    lower_slice(op, {begin, begin}, SliceRule(input, resolve_ints(op, op.input(2))));
  }

  static OpenSizes infer(Inference& op) {
    const auto asked = op.elements(2);
    const OpenSizes begin = op.elements_as_sizes(1);
    OpenSizes sizes = op.sizes(0, static_cast<int>(asked.size()));
    for (size_t i = 0; i < sizes.size(); ++i) {
      const bool has_rest = asked[i] == -1 && i < begin.size() && begin[i] >= 0;
      sizes[i] = std::max(has_rest ? sizes[i] - begin[i] : asked[i].value_or(kOpenSize), kOpenSize);
    }
    return sizes;
  }
};

class StridedSlice {
 public:
  explicit StridedSlice(Attributes& attributes) {
    const auto mask = [&](std::string_view name) {
      return static_cast<uint32_t>(attributes.get<int64_t>(name, 0));
    };
    masks_ = {mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask"), mask("new_axis_mask"),
              mask("shrink_axis_mask")};
  }

  void lower(Lowering& op) const {
    const auto [bounds, rule] = read(op, op.input(0).shape());
    lower_slice(op, bounds, rule);
  }

  // Inputs 1 to 3, which the gradient has too.
  std::pair<Bounds, StridedSliceRule> read(Lowering& op, const Shape& whole) const {
    const Shape& entries = op.input(3).shape();
    if (entries.rank() != 1 || op.input(1).shape() != entries || op.input(2).shape() != entries) {
      fail("begin, end and strides must be vectors of one length, but have shapes {}, {} and {}",
           op.input(1).shape(), op.input(2).shape(), entries);
    }
    return {{as_indices(op, op.input(1)), as_indices(op, op.input(2))},
            {whole, masks_, resolve_ints(op, as_indices(op, op.input(3)))}};
  }

  OpenSizes infer(Inference& op) const {
    const OpenSizes whole = op.sizes(0);
    const auto begin = op.elements(1);
    const auto end = op.elements(2);
    const std::vector<int64_t> steps = op.ints(3);
    if (steps.size() >= 32 || begin.size() != steps.size() || end.size() != steps.size()) {
      throw UnknownRank();
    }
    const uint32_t named = ((1U << steps.size()) - 1) & ~masks_.ellipsis & ~masks_.new_axis;
    int64_t unnamed = std::ssize(whole) - std::popcount(named);
    if (unnamed < 0) throw UnknownRank();
    OpenSizes sizes;
    auto axis = whole.begin();
    for (size_t entry = 0; entry < steps.size(); ++entry) {
      const auto in = [&](uint32_t mask) { return mask >> entry & 1; };
      if (in(masks_.ellipsis) != 0) {
        for (; unnamed > 0; --unnamed) sizes.push_back(*axis++);
      } else if (in(masks_.new_axis) != 0) {
        sizes.push_back(1);
      } else if (const int64_t size = *axis++; in(masks_.shrink) == 0) {
        sizes.push_back(length(size, {in(masks_.begin), in(masks_.end)}, begin[entry], end[entry],
                               steps[entry]));
      }
    }
    sizes.insert(sizes.end(), axis, whole.end());
    return sizes;
  }

 private:
  // Of a range along one axis. Bounds are clamped to the axis, so it is open if the axis is.
  static int64_t length(int64_t size, const SliceMasks& masks, std::optional<int64_t> begin,
                        std::optional<int64_t> end, int64_t step) {
    if (masks.begin != 0) begin = 0;
    if (masks.end != 0) end = 0;
    if (size < 0 || !begin || !end) return kOpenSize;
    const StridedSliceRule rule({size}, masks, {&step, 1});
    return rule.region({DType::kInt64, &*begin}, {DType::kInt64, &*end}).shape[0];
  }

  SliceMasks masks_;
};

struct StridedSliceGrad : StridedSlice {
  using StridedSlice::StridedSlice;

  void lower(Lowering& op) const {
    require_rank(op.input(0), 1, "the shape");
    const Value gradient = op.input(4);
    const TensorType type{gradient.dtype(), resolve_shape(op, op.input(0))};
    const auto [bounds, rule] = read(op, type.shape);
    if (const std::optional<Region> region = bounds.fixed_region(op, rule)) {
      const CopyGeometry place = region->placement(gradient.shape());
      return op.output(assemble(op, {gradient, zero(op, type.dtype)}, type.shape,
                                embedding(gradient.shape(), type.shape, {&place, 1})));
    }
    op.output(op.emit(work::SliceGradient{type, gradient.shape(), bounds.begin.dtype(), rule},
                      {gradient, bounds.begin, bounds.end, zero(op, type.dtype)}, type));
  }
  static constexpr auto infer = as_given_by<0>;
};

// Gives the whole with the slice replaced by input 4, which is broadcast to it.
struct StridedSliceUpdate : StridedSlice {
  using StridedSlice::StridedSlice;

  void lower(Lowering& op) const {
    const Value whole = op.input(0);
    const auto [bounds, rule] = read(op, whole.shape());
    std::optional<Region> region = bounds.fixed_region(op, rule);
    const auto sliding = region ? std::nullopt : rule.sliding();
    if (sliding && sliding->region.shape.elements() > 0) {
      const Shape& shape = sliding->region.shape;
      const auto placed = [&, &at = bounds, &by = rule](Value part) {
        const TensorType type{part.dtype(), whole.shape()};
        return op.emit(work::SliceGradient{type, shape, at.begin.dtype(), by},
                       {part, at.begin, at.end, zero(op, type.dtype)}, type);
      };
      const Value inside = placed(broadcast(op, op.constant(Tensor::scalar(true)), shape));
      return op.output(map(op, Elementwise::kSelect, {inside, placed(part_of(op, shape)), whole}));
    }
    if (!region) {
      const Tensor begin = op.resolve(bounds.begin);
      const Tensor end = op.resolve(bounds.end);
      region = rule.region(Indices(begin), Indices(end));
    }
    const Strides strides = strides_of(whole.shape());
    const std::array copies{Copy{0, CopyGeometry::of(whole.shape(), strides, strides)},
                            Copy{1, region->placement(region->shape)}};
    op.output(assemble(op, {whole, part_of(op, region->shape)}, whole.shape(), copies));
  }
  static constexpr auto infer = like_first_input;

  // Unlike in other broadcasts, it may have further leading axes of size 1.
  static Value part_of(Lowering& op, const Shape& slice) {
    const Value given = op.input(4);
    Shape shape = given.shape();
    while (shape.rank() > slice.rank() && shape[0] == 1) shape = shape.slice(1, shape.rank());
    if (try_broadcast_shape(shape, slice) != slice) {
      fail("a value of shape {} does not fit a slice of shape {}", given.shape(), slice);
    }
    return broadcast(op, op.reshape(given, shape), slice);
  }
};

struct StridedSliceAssign : VariableOp {
  explicit StridedSliceAssign(Attributes& attributes)
      : VariableOp(attributes), update(attributes) {}

  void lower(Lowering& op) const {
    require_type(value_of(op), op.input(4));
    update.lower(op);
  }

  StridedSliceUpdate update;
};

}  // namespace

template <>
void add_ops<OpFamily::kSlice>(OpTable& table) {
  table.add<Slice>("Slice", "T, Index, Index -> T").with(kMovesElements);
  table.add<StridedSlice>("StridedSlice", "T, Index, Index, Index -> T").with(kMovesElements);
  table.add<StridedSliceGrad>("StridedSliceGrad", "Index, Index, Index, Index, T -> T");
  table.add<StridedSliceUpdate>("TensorStridedSliceUpdate", "T, Index, Index, Index, T -> T");
  constexpr int kWrites = kWritesVariables | kHasState | kHasSideEffect;
  table.add<StridedSliceAssign>("StridedSliceAssign", "variable, Index, Index, Index, T -> T")
      .with(kWrites);
  table.add<StridedSliceAssign>("ResourceStridedSliceAssign", "variable, Index, Index, Index, T ->")
      .with(kWrites);
}

}  // namespace treadle
