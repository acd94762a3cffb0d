// Kernels that add rows to running sums, in the order of the rows.
#pragma once

#include <cstdint>
#include <memory>

#include "kernels/work/axis_view.h"
#include "kernels/cpu/base/kernel.h"
#include "treadle/dtype.h"

namespace treadle {

struct ScanOrder {
  bool exclusive = false;  // each sum leaves out its own element
  bool reverse = false;
};

std::unique_ptr<Kernel> make_cumsum_kernel(DType dtype, const AxisView& view, ScanOrder order);

// [rows, width] and an int64 id for each row -> [segments, width]
struct SegmentGeometry {
  int64_t rows;
  int64_t width;
  int64_t segments;
};

// It leaves out the rows whose id is negative, and throws Error for an id that is too large.
std::unique_ptr<Kernel> make_segment_sum_kernel(DType dtype, const SegmentGeometry& geometry);

}  // namespace treadle
