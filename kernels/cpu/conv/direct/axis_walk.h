// One spatial axis of a convolution, cut so that padding and strides never reach the inner loops.
//
// Folding the width makes `fold` neighbouring positions of the target the channels of one pixel.
// The folded filter has a tap for each position of the source that a pixel reads. Without folding,
// a pixel is a position, and the taps are the filter's own.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/work/convolution.h"

namespace treadle {

// Evenly spaced pixels that read the same taps, none of them padding. An axis has one for its
// interior and one for each way in which a window hangs over an edge. Backward, it has those for
// each phase of the stride, so no product is spent on the zeros between strided outputs.
struct Stretch {
  int64_t pixels = 0;
  int64_t width = 1;  // positions in each pixel: the fold, or fewer
  Interval taps;
  int64_t target = 0;  // the first pixel's first position
  int64_t source = 0;  // of the first pixel's first tap
  int64_t target_step = 0;
  int64_t source_step = 0;
  int64_t tap_step = 0;  // in the source
};

struct AxisWalk {
  static constexpr int32_t kNoTap = -1;

  AxisWalk() = default;
  // Backward, a fold other than 1 must be a multiple of the stride.
  AxisWalk(const WindowAxis& axis, Direction direction, int64_t fold = 1);

  // Folds an unfolded axis of stride 1 for a lanewise product. There each position of a pixel reads
  // the source at its own place, so the taps remain the filter's.
  void fold_lanewise(int64_t positions);

  // The same for a permuted product, of any stride forward. A pixel at an edge has every tap, and
  // the product leaves out the positions at which one is padding.
  void fold_permuted(const WindowAxis& axis, Direction direction, int64_t positions);

  int64_t taps() const { return std::ssize(filter_taps) / fold; }
  int64_t pixels() const;
  double mean_taps() const;  // that a pixel reads

  int64_t sources = 0;
  int64_t targets = 0;
  int64_t fold = 1;
  // [tap][position in the pixel]: the filter's own tap that joins the two
  std::vector<int32_t> filter_taps;
  std::vector<Stretch> stretches;

 private:
  void repeat_taps(int64_t positions);
};

}  // namespace treadle
