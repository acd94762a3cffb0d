// The micro-kernel that multiplies two passes' rows of a scan by one reading of the weights; see
// kernels/cpu/scan/skewing.h.
#pragma once

#include <cstdint>

#include "graph/base/interval.h"
#include "kernels/simd/accuracy.h"
#include "kernels/work/epilogue.h"

namespace treadle::simd {

// The same few columns of each gate, in a product of one row. Sizes and strides count elements.
struct SkewedStrip {
  // Terms are summed in chains, and the chains one after another.
  static constexpr int64_t kChain = 128;
  static constexpr int64_t kMaxDepth = kChain * 128;
  static_assert(kChain + kMaxDepth / kChain + 8 <= kMaxChain);

  const float* row;       // of this pass
  const float* next_row;  // null if the next pass is to have no terms

  // The terms, by the pass whose turn it is to add them.
  Interval earlier;  // the one before; they are in `partial`, if it was given this row
  Interval once;     // this one
  Interval twice;    // this one, for the next as well

  const float* weights;  // [gate][depth][columns, up to a whole vector]
  int64_t depth;
  int64_t columns;
  int64_t gates;

  // [gate][SkewedMicrokernels::columns], aligned. It is left with the next pass's terms.
  float* partial;
  bool resumes;  // whether it holds the earlier terms of this pass

  float* output;
  int64_t column;       // the first of the first gate
  int64_t gate_stride;  // in the output
  const Epilogue* epilogue;
  void* const* inputs;  // the step's
};

struct SkewedMicrokernels {
  int64_t lanes;
  int64_t columns;  // the most that a strip has
  void (*multiply)(const SkewedStrip& strip);
};

SkewedMicrokernels skewed_microkernels();

}  // namespace treadle::simd
