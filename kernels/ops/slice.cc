// Slices, and the gradient of one. Bounds that are fed or computed are read as the step runs: a
// loop over x[:, i] has one plan, not one for each i.
#include <array>
#include <optional>
#include <utility>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/rearrange.h"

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
};

// What StridedSlice and its gradient share: the masks, and inputs 1 to 3.
class StridedSliceArguments {
 public:
  explicit StridedSliceArguments(Attributes& attributes) {
    const auto mask = [&](std::string_view name) {
      return static_cast<uint32_t>(attributes.get<int64_t>(name, 0));
    };
    masks_ = {mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask"), mask("new_axis_mask"),
              mask("shrink_axis_mask")};
  }

  std::pair<Bounds, StridedSliceRule> read(Lowering& op, const Shape& whole) const {
    const Shape& entries = op.input(3).shape();
    if (entries.rank() != 1 || op.input(1).shape() != entries || op.input(2).shape() != entries) {
      fail("begin, end and strides must be vectors of one length, but have shapes {}, {} and {}",
           op.input(1).shape(), op.input(2).shape(), entries);
    }
    return {{as_indices(op, op.input(1)), as_indices(op, op.input(2))},
            {whole, masks_, resolve_ints(op, as_indices(op, op.input(3)))}};
  }

 private:
  SliceMasks masks_;
};

struct StridedSlice {
  explicit StridedSlice(Attributes& attributes) : arguments(attributes) {}

  void lower(Lowering& op) const {
    const auto [bounds, rule] = arguments.read(op, op.input(0).shape());
    lower_slice(op, bounds, rule);
  }

  StridedSliceArguments arguments;
};

struct StridedSliceGrad {
  explicit StridedSliceGrad(Attributes& attributes) : arguments(attributes) {}

  void lower(Lowering& op) const {
    require_rank(op.input(0), 1, "the shape");
    const Value gradient = op.input(4);
    const TensorType type{gradient.dtype(), resolve_shape(op, op.input(0))};
    const auto [bounds, rule] = arguments.read(op, type.shape);
    if (const std::optional<Region> region = bounds.fixed_region(op, rule)) {
      const CopyGeometry place = region->placement(gradient.shape());
      return op.output(assemble(op, {gradient, zero(op, type.dtype)}, type.shape,
                                embedding(gradient.shape(), type.shape, {&place, 1})));
    }
    op.output(op.emit(work::SliceGradient{type, gradient.shape(), bounds.begin.dtype(), rule},
                      {gradient, bounds.begin, bounds.end, zero(op, type.dtype)}, type));
  }

  StridedSliceArguments arguments;
};

}  // namespace

void add_slice_ops(OpTable& table) {
  table.add<Slice>("Slice", "T, Index, Index -> T");
  table.add<StridedSlice>("StridedSlice", "T, Index, Index, Index -> T");
  table.add<StridedSliceGrad>("StridedSliceGrad", "Index, Index, Index, Index, T -> T");
}

}  // namespace treadle
