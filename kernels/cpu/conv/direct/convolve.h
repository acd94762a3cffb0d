#pragma once

#include <cstdint>
#include <memory>

#include "kernels/cpu/base/kernel.h"
#include "kernels/simd/conv.h"
#include "kernels/work/convolution.h"

namespace treadle {

// Computes the target, term by term, from the source and the filter.
class ConvolveKernel : public Kernel {
 public:
  // As run(), for the positions whose byte of `wanted` is 1, and perhaps for their neighbours. Only
  // for strides of 1.
  virtual void run_at(const KernelContext& context, const uint8_t* wanted) const = 0;

  // Whether its cost counts only the terms whose source is expected not to be zero.
  virtual bool is_sparse() const { return false; }
};

// A source in two `parts` is as source_parts.h says. Its convolution goes forward, in one group.
// `sparse_source` hints that many of its elements are zero.
std::unique_ptr<ConvolveKernel> make_convolve_kernel(
    const ConvGeometry& geometry, Direction direction, const Epilogue& epilogue,
    simd::Operands operands = simd::Operands::kFloat32, int parts = 1, bool sparse_source = false);

// Computes the filter's gradient, term by term, from the input and the output's gradient.
KernelPtr make_filter_gradient_kernel(const ConvGeometry& geometry);

}  // namespace treadle
