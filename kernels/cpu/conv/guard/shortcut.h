// Ways to a convolution's result with fewer multiplications than it has terms.
//
// They mix the values of a whole tile, so a result's error follows from values that it has no term
// for. Each says how large its errors may be, and a guard judges whether that is allowed.
#pragma once

#include <memory>

#include "kernels/cpu/base/kernel.h"
#include "kernels/cpu/conv/guard/target_guard.h"
#include "kernels/work/convolution.h"

namespace treadle {

// Computes the target from the source and the filter. Its first members are as a Kernel's.
class ConvolveShortcut {
 public:
  virtual ~ConvolveShortcut() = default;
  virtual KernelTraits traits() const = 0;
  virtual void prepare(Preparation& preparation) = 0;

  // False if some sum was not finite. No result can be trusted then.
  virtual bool run(const KernelContext& context) const = 0;

  virtual TargetGuard::Spreads error_spreads() const = 0;
};

class FilterGradientShortcut {
 public:
  virtual ~FilterGradientShortcut() = default;
  virtual KernelTraits traits() const = 0;
  virtual void prepare(Preparation& preparation) = 0;

  // Also writes a bound on the error of all taps, as [input][output], to the end of a last vector.
  virtual void run(const KernelContext& context, float* errors) const = 0;
};

// Each is null if it does not apply, or would cost `limit` or more.
std::unique_ptr<ConvolveShortcut> winograd_convolve(const ConvGeometry&, Direction, int parts,
                                                    const Epilogue&, double limit);
std::unique_ptr<ConvolveShortcut> fourier_convolve(const ConvGeometry&, Direction, double limit);
std::unique_ptr<FilterGradientShortcut> winograd_filter_gradient(const ConvGeometry&, double limit);
std::unique_ptr<FilterGradientShortcut> stem_filter_gradient(const ConvGeometry&, double limit);
std::unique_ptr<FilterGradientShortcut> fourier_filter_gradient(const ConvGeometry&, double limit);

}  // namespace treadle
