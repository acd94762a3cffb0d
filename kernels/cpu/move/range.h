#pragma once

#include <cstdint>
#include <memory>

#include "kernels/cpu/base/kernel.h"
#include "treadle/dtype.h"

namespace treadle {

// The length of TensorFlow's Range, from pointers to three scalars. Throws Error if it has none.
int64_t range_length(DType dtype, const void* start, const void* limit, const void* delta);

// Its inputs are the start, the limit and the delta. With a length of kRangeUnknown it finds the
// length as it runs, and its output is a Box.
inline constexpr int64_t kRangeUnknown = -1;
std::unique_ptr<Kernel> make_range_kernel(DType dtype, int64_t length);

}  // namespace treadle
