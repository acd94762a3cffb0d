// Ops that put numbers in bins.
#include <algorithm>
#include <vector>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

using enum Elementwise;

// Bincount counts all of its input as one row, and DenseBincount each row of a matrix.
struct Bincount {
  Bincount(Attributes& attributes, bool by_row)
      : by_row(by_row), binary(by_row && attributes.get<bool>("binary_output", false)) {}

  // Among the bins of all the rows, or -1 for a number past the last of its own.
  static Value bins_of(Lowering& op, Value numbers, int64_t rows, int64_t size) {
    const auto integer = [&](int64_t value) { return op.constant(Tensor::scalar(value)); };
    require_all(op, map(op, kLessEqual, {integer(0), numbers}),
                "the numbers to count must not be negative");
    Value bins = numbers;
    if (rows > 1) {
      const Value starts =
          op.emit(work::Range{DType::kInt64, rows},
                  {integer(0), integer(rows * size), integer(size)}, {DType::kInt64, {rows, 1}});
      bins = map(op, kAdd, {numbers, starts});
    }
    return map(op, kSelect, {map(op, kLess, {numbers, integer(size)}), bins, integer(-1)});
  }

  void lower(Lowering& op) const {
    const Value numbers = cast(op, as_indices(op, op.input(0)), DType::kInt64);
    Value weights = op.input(2);
    const DType dtype = weights.dtype();
    if (by_row && numbers.rank() > 2) require_rank(numbers, 2, "the input");
    if (weights.elements() > 0) require_same_shape(numbers, weights);
    const int64_t size = resolve_int(op, op.input(1));
    if (size < 0) fail("the size is {}, but must not be negative", size);
    const bool has_rows = by_row && numbers.rank() == 2;
    const Shape shape = has_rows ? Shape{numbers.shape()[0], size} : Shape{size};
    const Value one = scalar(op, dtype, 1);
    if (binary || weights.elements() == 0) weights = broadcast(op, one, numbers.shape());
    const Value sums =
        op.emit(work::SegmentSum{dtype, numbers.elements(), 1, shape.elements()},
                {weights, bins_of(op, numbers, has_rows ? shape[0] : 1, size)}, {dtype, shape});
    op.output(binary ? map(op, kMinimum, {sums, one}) : sums);
  }

  OpenSizes infer(Inference& op) const {
    const OpenSizes size = op.elements_as_sizes(1);
    return by_row && op.sizes(0).size() == 2 ? with_new_axis(size, 0, op.sizes(0)[0]) : size;
  }

  bool by_row;
  bool binary;
};

struct Bucketize {
  explicit Bucketize(Attributes& attributes) {
    const auto given = attributes.get<std::vector<float>>("boundaries");
    if (!std::ranges::is_sorted(given)) fail("the boundaries must be sorted");
    boundaries = Tensor::of<float>({std::ssize(given)}, given);
  }

  // As in TensorFlow, an integer is rounded to float32 to be compared.
  void lower(Lowering& op) const {
    const Value x = op.input(0);
    if (!is_integer(x.dtype())) require_floating(x);
    const DType dtype = x.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
    const Value places = op.emit(work::Search{dtype, 1, boundaries.elements(), x.elements(), true},
                                 {cast(op, op.constant(boundaries), dtype), cast(op, x, dtype)},
                                 {DType::kInt64, x.shape()});
    op.output(cast(op, places, DType::kInt32));
  }
  static constexpr auto infer = like_first_input;

  Tensor boundaries;
};

struct SearchSorted {
  SearchSorted(Attributes& attributes, bool after_equals)
      : index_type(wide_index_type(attributes, "out_type", DType::kInt32)),
        after_equals(after_equals) {}

  void lower(Lowering& op) const {
    const Value sorted = op.input(0);
    const Value values = op.input(1);
    if (sorted.rank() != 2 || values.rank() != 2 || sorted.shape()[0] != values.shape()[0]) {
      fail("the inputs must be matrices of as many rows, but have shapes {} and {}", sorted.shape(),
           values.shape());
    }
    const work::Search work{values.dtype(), sorted.shape()[0], sorted.shape()[1], values.shape()[1],
                            after_equals};
    op.output(
        cast(op, op.emit(work, {sorted, values}, {DType::kInt64, values.shape()}), index_type));
  }

  static OpenSizes infer(Inference& op) { return op.sizes(1, 2); }

  DType index_type;
  bool after_equals;
};

// From positions in a flattened tensor to a row of coordinates for each of its axes.
struct UnravelIndex {
  static void lower(Lowering& op) {
    if (op.input(0).rank() > 1) {
      fail("the indices have shape {}, but must be a scalar or a vector", op.input(0).shape());
    }
    require_rank(op.input(1), 1, "the shape");
    const Shape shape = resolve_shape(op, op.input(1));
    const Value indices = cast(op, as_indices(op, op.input(0)), DType::kInt64);
    const auto integer = [&](int64_t value) { return op.constant(Tensor::scalar(value)); };
    require_all(op, map(op, kLess, {indices, integer(shape.elements())}),
                fmt::format("an index is out of range for shape {}", shape));
    Shape column{shape.rank()};
    if (indices.rank() == 1) column.push_back(1);
    const Strides strides = strides_of(shape);
    const auto by_axis = [&](const int64_t* values) {
      return op.constant(from_ints(DType::kInt64, column, std::span(values, shape.rank())));
    };
    const Value steps = map(op, kDiv, {indices, by_axis(strides.data())});
    op.output(cast(op, map(op, kMod, {steps, by_axis(shape.begin())}), op.input(0).dtype()));
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kCounting>(OpTable& table) {
  table.add<Bincount>("Bincount", "int32, int32, T -> T", /*by_row=*/false)
      .with(kCpuOnly | kWidensHalves);
  table.add<Bincount>("DenseBincount", "Tidx, Tidx, T -> T", /*by_row=*/true)
      .with(kCpuOnly | kWidensHalves);
  table.add<UnravelIndex>("UnravelIndex", "Tidx, Tidx -> Tidx").with(kCpuOnly);
  table.add<Bucketize>("Bucketize", "T -> int32").with(kCpuOnly);
  table.add<SearchSorted>("LowerBound", "T, T -> out_type=int32", false)
      .with(kCpuOnly | kWidensHalves);
  table.add<SearchSorted>("UpperBound", "T, T -> out_type=int32", true)
      .with(kCpuOnly | kWidensHalves);
}

}  // namespace treadle
