// Work that moves elements of any plain type, or makes indices. Indices that a step reads as it
// runs are int32 or int64, and their values need no plan of their own.
#pragma once

#include <cstdint>
#include <numeric>
#include <optional>
#include <variant>
#include <vector>

#include "graph/base/tensor_type.h"
#include "kernels/work/axis_view.h"
#include "kernels/work/elementwise.h"
#include "kernels/work/padding.h"
#include "kernels/work/region.h"

namespace treadle {

struct Copy {
  static constexpr int kResult = -1;

  int source = 0;  // one of the step's inputs, or kResult for what earlier copies wrote
  CopyGeometry geometry;
};

// A table is [batches, planes, indexed..., row], indices are [batches, count, indexed.rank()], and
// the rows that they select are [batches, planes, count, row].
struct Selection {
  DType dtype = DType::kFloat32;
  DType index_type = DType::kInt32;
  int64_t batches = 1;
  int64_t planes = 1;
  Shape indexed;
  int64_t count = 0;
  int64_t row = 1;
  // An index out of range is then no error: it gathers zeros, or scatters nothing.
  bool lenient = false;
};

// The length of TensorFlow's Range, from pointers to three scalars. Throws Error if it has none.
int64_t range_length(DType dtype, const void* start, const void* limit, const void* delta);

namespace work {

// In their order. None is empty, and together they cover the output.
struct Copies {
  DType dtype;
  std::vector<Copy> copies;
  std::optional<Padding> padding;  // what they amount to, if that is all they do
};

// Input i is `rows` rows of widths[i] bytes, and each row of the output joins one of each. None of
// these sizes is 0.
struct Concatenation {
  int64_t width() const { return std::accumulate(widths.begin(), widths.end(), int64_t{0}); }
  int64_t output_pitch() const { return pitch > 0 ? pitch : width(); }
  bool is_placed(int input) const { return !placed.empty() && placed[input]; }

  int64_t rows;
  std::vector<int64_t> widths;
  int64_t pitch = 0;         // unless it is 0, the output's rows lie this many bytes apart
  std::vector<bool> placed;  // the inputs that have been written where they belong, if any
};

// From the table and the indices to the rows.
struct Gather {
  Selection selection;
};

// From the rows and the indices to a table of one batch and plane. Rows that meet are added in
// their order, and the rest is 0.
struct Scatter {
  Selection selection;
};

// From a table of one batch and plane, indices and rows, to the table in which each of those rows
// has in turn been combined with the one at its index. kCopy replaces that.
struct Update {
  Selection selection;
  Elementwise combine;
  bool distinct;  // an index that comes twice is an error
};

// From a tensor and the indices that move the region, to that region.
struct SlidingSlice {
  DType dtype;
  DType index_type;
  SlidingRegion sliding;
};

// From a tensor and the bounds `begin` and `end`, to a region whose shape is dynamic.
struct Slice {
  TensorType input;
  DType index_type;
  std::variant<SliceRule, StridedSliceRule> rule;
};

// From a region's gradient, its bounds and a zero, to the gradient of the whole.
struct SliceGradient {
  TensorType whole;
  Shape gradient;
  DType index_type;
  StridedSliceRule rule;
};

// From lists of int32 indices, and then as many of rows, to a tensor with each row at its index. Of
// rows that meet, the last wins.
struct Stitch {
  // The rows that `indices` call for, if there are `rows` so far. Throws Error for a negative one.
  static int64_t rows_for(int64_t rows, std::span<const int32_t> indices);

  TensorType row;
  std::vector<size_t> counts;   // of each list
  std::optional<int64_t> rows;  // of the output; without them its shape is dynamic
};

// Keeps the diagonals of each matrix from `lower` below the main one to `upper` above it.
struct Band {
  DType dtype;
  AxisView view;  // [matrices, rows, columns]
  int64_t lower;
  int64_t upper;
};

// From indices along `axis` of the result, the value for those places, and the value for all
// others. An index out of range marks no place.
struct OneHot {
  TensorType result;
  int axis;
  DType index_type;
};

// From the start, the limit and the delta.
struct Range {
  DType dtype;
  std::optional<int64_t> length;  // without it, the output's shape is dynamic
};

// From bools to the coordinates of the true ones, as int64 of the dynamic shape [count, rank].
struct Where {
  Shape shape;
};

// The last input of these two is pending: its operand is a HeapValue. Their shapes are dynamic.
struct PendingGather {  // along the table's first axis
  TensorType table;
  DType index_type;
};
struct PendingSqueeze {
  std::vector<int64_t> axes;
};

struct InvertPermutation {
  DType dtype;
  int64_t size;
};

// From the length of each sequence to where each element of `span` comes from, as int64, once that
// many are reversed. Its first and last axes are the batch and the sequence, in either order.
struct ReversedPositions {
  DType index_type;
  Shape span;
  bool batch_first;
};

}  // namespace work

}  // namespace treadle
