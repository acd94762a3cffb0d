// Tells whether a filter's gradient from a shortcut keeps the accuracy contract.
//
// Each weight's gradient is a sum over all positions. Its terms' magnitudes grow with their number,
// and its error only with the root of that. So a small sample of the terms mostly shows that the
// error is allowed, and what a sample shows is certain: the other terms can only add to it.
#pragma once

#include <cstdint>

#include "kernels/cpu/base/kernel_context.h"
#include "kernels/cpu/conv/direct/sums.h"
#include "kernels/simd/magnitudes.h"
#include "kernels/work/convolution.h"

namespace treadle {

class GradientGuard {
 public:
  // The strides are 1, and there is one group. It gives up once it has taken a share of
  // `shortcut_cost`.
  GradientGuard(const ConvGeometry& geometry, double shortcut_cost);

  double cost() const;  // rough nanoseconds, for ordinary data

  // The step's output holds the gradient. `errors` bounds that of all taps, as [input][output].
  bool passes(const KernelContext& context, const float* errors) const;

 private:
  bool tap_passes(const KernelContext& context, int64_t tap, const float* errors,
                  Worker& worker) const;
  double run_cost() const;  // for all taps

  ConvGeometry conv_;
  int64_t taps_;
  int64_t line_runs_;
  int64_t runs_;
  int64_t stride_;  // between sampled runs, modulo their number; it repeats none
  int64_t most_runs_;
  simd::MagnitudeMicrokernels microkernels_;
  Sums sums_;
};

}  // namespace treadle
