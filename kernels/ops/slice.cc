// Slices, and the gradient of one. Bounds that are fed or computed are read as the step runs: a
// loop over x[:, i] has one plan, not one for each i.
#include <array>
#include <optional>
#include <utility>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/cpu/base/box.h"
#include "kernels/cpu/move/copies.h"
#include "kernels/work/region.h"
#include "kernels/ops/families.h"

namespace treadle {
namespace {

// A slice's bounds, which its kernel gets as inputs 1 and 2.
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

  // A callable that gives a kernel its region.
  template <class Rule>
  auto reader(Rule rule) const {
    return [rule = std::move(rule), type = begin.dtype()](const KernelContext& context) {
      return rule.region({type, context.input(1)}, {type, context.input(2)});
    };
  }
};

Value emit_sliding(Lowering& op, Value input, Value begin, const SlidingRegion& sliding) {
  const StridedCopy copy(input.dtype(), sliding.region.extraction());
  auto run = [copy, sliders = sliding.sliders, type = begin.dtype(),
              element = size_of(input.dtype())](const KernelContext& context) {
    const Indices indices(type, context.input(1));
    int64_t offset = 0;
    for (const Slider& slider : sliders) offset += slider.offset(indices[slider.entry]);
    copy.run(context, context.input(0) + offset * element, context.output());
  };
  return op.emit(make_kernel({.cost = copy.cost()}, std::move(run)), {input, begin},
                 {input.dtype(), sliding.region.shape});
}

template <class Rule>
void lower_slice(Lowering& op, const Bounds& bounds, const Rule& rule) {
  const Value input = op.input(0);
  if (const std::optional<Region> region = bounds.fixed_region(op, rule)) {
    return op.output(copy_or_view(op, input, region->shape, region->extraction()));
  }
  // A step with an empty result would be dropped, and its check of the bounds with it.
  if (const auto sliding = rule.sliding(); sliding && sliding->region.shape.elements() > 0) {
    return op.output(emit_sliding(op, input, bounds.begin, *sliding));
  }
  auto run = [read = bounds.reader(rule), dtype = input.dtype()](const KernelContext& context) {
    const Region region = read(context);
    const StridedCopy copy(dtype, region.extraction());
    void* result = context.box().resize(dtype, region.shape, context.memory);
    copy.run(context, context.input(0), static_cast<std::byte*>(result));
  };
  const double cost = 100 + cost_of_bytes(static_cast<double>(input.type().bytes()) / 8);
  op.emit_dynamic(make_kernel({.cost = cost}, std::move(run)),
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

  static CopyGeometry placement(const Region& region, const Shape& gradient) {
    if (region.shape != gradient) {
      fail("the gradient has shape {}, but the slice has {}", gradient, region.shape);
    }
    return region.extraction().reversed();
  }

  void lower(Lowering& op) const {
    require_rank(op.input(0), 1, "the shape");
    const Value gradient = op.input(4);
    const TensorType type{gradient.dtype(), resolve_shape(op, op.input(0))};
    const auto [bounds, rule] = arguments.read(op, type.shape);
    if (const std::optional<Region> region = bounds.fixed_region(op, rule)) {
      const CopyGeometry place = placement(*region, gradient.shape());
      return op.output(assemble(op, {gradient, zero(op, type.dtype)}, type.shape,
                                embedding(gradient.shape(), type.shape, {&place, 1})));
    }
    const StridedCopy clear(type.dtype, CopyGeometry::filling(type.shape));
    auto run = [clear, read = bounds.reader(rule),
                part = gradient.type()](const KernelContext& context) {
      const StridedCopy copy(part.dtype, placement(read(context), part.shape));
      clear.run(context, context.input(3), context.output());
      copy.run(context, context.input(0), context.output());
    };
    op.output(op.emit(make_kernel({.cost = 100 + 2 * clear.cost()}, std::move(run)),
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
