// Work that combines the elements along an axis.
#pragma once

#include <cstdint>

#include "kernels/work/axis_view.h"
#include "treadle/dtype.h"

namespace treadle {

// The bounds keep NaN, and integers wrap.
enum class Reducer : uint8_t { kAdd, kMul, kMax, kMin };

namespace work {

// [outer, length, inner] -> [outer, inner]. A floating-point result is then divided by `divisor`.
struct Reduce {
  Reducer reducer;
  DType dtype;
  AxisView view;
  double divisor = 1;
};

struct Cumsum {
  DType dtype;
  AxisView view;
  bool exclusive;  // each sum leaves out its own element
  bool reverse;
};

// [rows, width] and an int64 id for each row -> [segments, width]. Rows whose id is negative are
// left out, and an id that is too large is an error.
struct SegmentSum {
  DType dtype;
  int64_t rows;
  int64_t width;
  int64_t segments;
};

// Along each row of a float32 matrix.
struct Softmax {
  int64_t rows;
  int64_t length;
  bool logarithm;
};

// Along each row of a float32 matrix x, with epsilon as the second input:
//   ((x - mean) / sqrt(variance + epsilon) * row_scale + row_offset) * scale + offset.
struct LayerNorm {
  static constexpr int64_t kLeastLength = 16;
  static constexpr int64_t kMostLength = 1 << 14;

  int64_t rows;
  int64_t length;
  bool centres;  // else the mean is taken to be 0, as in an RMS norm

  // Each is an index among the step's inputs, or 0 if it is left out. The first two have an element
  // for each row, and the others for each column. There is no offset without a scale.
  int row_scale;
  int row_offset;
  int scale;
  int offset;
};

// From [rows, classes] probabilities, their logarithms and an int64 label for each row, to each
// row's loss and the gradient. A label out of range is an error.
struct SparseLoss {
  DType dtype;
  int64_t rows;
  int64_t classes;
};

// Of float32, with the channels as the view's `length`.
struct BatchNorm {
  enum class Form : uint8_t {
    kTrain,     // x, scale, offset -> y, mean, unbiased variance
    kGradient,  // dy, x, scale, mean, 1 / deviation -> dx, dscale, doffset; of kTrain
  };

  Form form;
  AxisView view;
  float epsilon;
};

// From the view's rows, none empty, and the maximum or minimum of each, to its int64 index. In this
// and the next, the first of equals wins, and NaN loses to every number.
struct Locate {
  DType dtype;
  AxisView view;
  bool maximum;
};

// From the view's rows to the `k` largest values of each and their int32 indices. A row of indices
// has one more element, to work in.
struct TopK {
  DType dtype;
  AxisView view;
  int64_t k;
  bool sorted;
};

}  // namespace work

}  // namespace treadle
