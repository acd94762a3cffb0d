// Ops that find the best elements along an axis.
#include <algorithm>
#include <array>
#include <limits>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/rearrange.h"
#include "kernels/ops/lowering/reduce.h"

namespace treadle {
namespace {

DType index_type(Attributes& attributes, std::string_view name, DType fallback) {
  const auto dtype = attributes.get<DType>(name, fallback);
  if (!is_integer(dtype)) fail("attribute '{}' is {}, but must be an integer type", name, dtype);
  return dtype;
}

// A reduction finds each row's extreme, and a search then finds where it is.
struct ArgExtreme {
  ArgExtreme(Attributes& attributes, Reduction extreme)
      : extreme(extreme), output_type(index_type(attributes, "output_type", DType::kInt64)) {}

  void lower(Lowering& op) const {
    Value x = op.input(0);
    const int axis = normalize_axis(resolve_int(op, op.input(1)), x.rank());
    if (x.shape()[axis] == 0) fail("axis {} is empty in shape {}", axis, x.shape());
    if (x.dtype() == DType::kBool) x = cast(op, x, DType::kUInt8);
    const int last = x.rank() - 1;
    const Value rows = move_axis(op, x, axis, last);
    const Value extremes = reduce(op, extreme, rows, std::array{last});
    const Value indices =
        op.emit(work::Locate{rows.dtype(), {rows.shape(), last}, extreme == Reduction::kMax},
                {rows, extremes}, {DType::kInt64, rows.shape().slice(0, last)});
    op.output(cast(op, indices, output_type));
  }

  static OpenSizes infer(Inference& op) {
    OpenSizes sizes = op.sizes(0);
    sizes.erase(axis_of(sizes, op.one_int(1)));
    return sizes;
  }

  Reduction extreme;
  DType output_type;
};

struct TopK {
  explicit TopK(Attributes& attributes)
      : output_type(index_type(attributes, "index_type", DType::kInt32)),
        sorted(attributes.get<bool>("sorted", true)) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    require_min_rank(x, 1, "the input");
    const int64_t k = resolve_int(op, op.input(1));
    const int64_t length = x.shape().back();
    if (k < 0 || k > length) fail("k is {}, but the input has shape {}", k, x.shape());
    const int bits = dispatch<int32_t, int64_t, int16_t, uint16_t, int8_t, uint8_t>(
        output_type, []<class T>(T) { return std::numeric_limits<T>::digits; });
    const int64_t most = (int64_t{1} << std::min(bits, 31)) - 1;  // the kernel counts in int32
    if (length > most) {
      fail("the input has shape {}, but with {} indices a row may have at most {} elements",
           x.shape(), output_type, most);
    }
    Shape shape = x.shape();
    shape.set(shape.rank() - 1, k);
    const int64_t rows = k == 0 ? 0 : shape.elements() / k;
    const std::array<TensorType, 2> types{{{x.dtype(), shape}, {DType::kInt32, {rows, k + 1}}}};
    std::array<Value, 2> top;
    op.emit(work::TopK{x.dtype(), {x.shape(), x.rank() - 1}, k, sorted}, {&x, 1}, types, top);
    const Value indices = strided(op, top[1], {rows, k}, std::array<int64_t, 2>{k + 1, 1}, 0);
    op.output(top[0]);
    op.output(cast(op, op.reshape(indices, shape), output_type));
  }

  static OpenSizes infer(Inference& op) {
    OpenSizes sizes = op.sizes(0);
    *axis_of(sizes, -1) = std::max(op.one_int(1), kOpenSize);
    return sizes;
  }

  DType output_type;
  bool sorted;
};

// Classes that tie with the target do not count against it. A target that is no class, or a row
// that is not all finite, gives false.
struct InTopK {
  InTopK(Attributes& attributes, bool has_attribute)
      : k(has_attribute ? attributes.get<int64_t>("k") : 0) {}

  void lower(Lowering& op) const {
    using enum Elementwise;
    const Value scores = op.input(0);
    require_rank(scores, 2, "the tensor of predictions");
    const int64_t rows = scores.shape()[0];
    const int64_t classes = scores.shape()[1];
    if (op.input(1).shape() != Shape{rows}) {
      fail("predictions of shape {} need {} targets, but they have shape {}", scores.shape(), rows,
           op.input(1).shape());
    }
    const auto integer = [&](int64_t value) { return op.constant(Tensor::scalar(value)); };
    const auto wide = [&](Value value, const Shape& shape) {
      return op.reshape(cast(op, as_indices(op, value), DType::kInt64), shape);
    };
    const auto by_row = [&](Reduction how, Value x) { return reduce(op, how, x, std::array{1}); };
    const Value limit = op.inputs().size() > 2 ? wide(as_single(op.input(2), "k"), {}) : integer(k);
    const Value numbers =
        op.emit(work::Range{DType::kInt64, classes}, {integer(0), integer(classes), integer(1)},
                {DType::kInt64, {classes}});
    const Value is_target = map(op, kEqual, {numbers, wide(op.input(1), {rows, 1})});
    const Value own = by_row(Reduction::kSum,
                             map(op, kSelect, {is_target, scores, scalar(op, scores.dtype(), 0)}));
    const Value better =
        by_row(Reduction::kSum, cast(op, map(op, kLess, {own, scores}), DType::kInt64));
    const Value can_tell = map(op, kLogicalAnd,
                               {by_row(Reduction::kAny, is_target),
                                by_row(Reduction::kAll, map(op, kIsFinite, {scores}))});
    op.output(
        op.reshape(map(op, kLogicalAnd, {can_tell, map(op, kLess, {better, limit})}), {rows}));
  }

  static OpenSizes infer(Inference& op) { return op.sizes(1, 1); }

  int64_t k;
};

}  // namespace

template <>
void add_ops<OpFamily::kRanking>(OpTable& table) {
  table.add<ArgExtreme>("ArgMax", "T, Tidx -> output_type=int64", Reduction::kMax)
      .with(kWidensHalves);
  table.add<ArgExtreme>("ArgMin", "T, Tidx -> output_type=int64", Reduction::kMin)
      .with(kWidensHalves);
  table.add<InTopK>("InTopK", "float32, T -> bool", true).with(kCpuOnly);
  table.add<InTopK>("InTopKV2", "float32, T, T -> bool", false).with(kCpuOnly);
  table.add<TopK>("TopKV2", "T, Tk -> T, index_type=int32 (values, indices)")
      .with(kCpuOnly | kWidensHalves);
}

}  // namespace treadle
