// Sums that the convolution kernels take within a step.
#pragma once

#include <cstdint>

#include "kernels/cpu/base/kernel_context.h"
#include "kernels/simd/matmul.h"
#include "kernels/simd/reduce.h"

namespace treadle {

class Sums {
 public:
  // Adds `count` consecutive partial results of `size` floats into the first, in a fixed order.
  void add_partials(float* partials, int64_t count, int64_t size,
                    const KernelContext& context) const;

  // Adds up each of `count` runs of `length` floats.
  void add_runs(const float* runs, int64_t count, int64_t length, float* sums) const {
    along_({count, length}, runs, sums);
  }

  // Rows that can be read to the end of their last vector.
  struct Rows {
    const float* first;
    int64_t length;
    int64_t stride;
  };

  // sums[i][j] is the sum over `count` rows of left[i] * right[j].
  void sum_outer_products(const Rows& left, const Rows& right, int64_t count, bool accumulate,
                          float* sums) const;

 private:
  simd::MatmulMicrokernels matmul_ = simd::matmul_microkernels(DType::kFloat32);
  simd::ReduceFunction along_ = simd::reduce_function(Reducer::kAdd, DType::kFloat32, 1);
  simd::ReduceFunction across_ =
      simd::reduce_function(Reducer::kAdd, DType::kFloat32, simd::kMaxReduceBytes);
};

}  // namespace treadle
