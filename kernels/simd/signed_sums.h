// Adds or subtracts a matrix of integers, which wrap.
#pragma once

#include <cstdint>

#include "treadle/dtype.h"

namespace treadle::simd {

// to += from, or to -= from. Strides count elements, and each row is contiguous.
struct SignedSum {
  void* to;
  int64_t to_stride;
  const void* from;
  int64_t from_stride;
  int64_t rows;
  int64_t columns;
  bool subtracts;
  // Which of the two lies beyond the caches. The rows that follow these are asked for.
  bool is_from_far;
};

using SignedSumFunction = void (*)(const SignedSum& sum);

// For int32 and int64.
SignedSumFunction signed_sum_function(DType dtype);

}  // namespace treadle::simd
