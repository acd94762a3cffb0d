// The micro-kernel for convolutions of a few channels into a few. A vector holds neighbouring
// positions of a line, and a tile stacks that same vector of several lines. Each lane picks its own
// source with a shuffle, which then serves up to three taps along the height.
#pragma once

#include <cstdint>
#include <span>

#include "graph/base/interval.h"
#include "kernels/work/convolution.h"

namespace treadle::simd {

// Some lines of one plane of the output, at most a tile's.
struct StackedBlock {
  static constexpr int kLanes = 16;
  static constexpr int kTileLines = 10;
  static constexpr int kSharedTaps = 3;

  // Taps along the height that lie a stride apart. What one reads for a line of the output, the
  // next reads for the line before.
  struct TapSet {
    int64_t first;
    int64_t count;
  };

  const ConvGeometry* conv;  // of one group, with at most kMaxChain terms
  int64_t positions;         // of a vector. Their sources for one tap lie within a vector too.
  const int32_t* lanes;      // how far each lane's source is from the first one's
  std::span<const TapSet> sets;

  const float* source;
  const float* filter;  // a vector for each term, aligned
  bool is_finite;       // if not, no weight may meet padding
  float* target;
  bool prefetches_target;  // the CPU does not follow so many lines through memory by itself
  int64_t image;
  int64_t plane;
  Interval lines;
  Interval columns;

  const Epilogue* epilogue;
  void* const* operands;  // the epilogue's, with the channels repeated for each position
};

// Null without AVX-512, as only that permutes and masks whole vectors cheaply.
using StackedProduct = void (*)(const StackedBlock& block);
StackedProduct stacked_product();

}  // namespace treadle::simd
