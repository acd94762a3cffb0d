// One spatial axis of a convolution, cut so that padding and strides never reach the inner loops.
//
// A cell is `fold` neighbouring positions of the target, which are computed together as if they
// were the channels of one. A slot is a position of the source that a cell reads, counted from the
// cell's first. Without folding, a cell is a position and a slot is a tap.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/work/convolution.h"

namespace treadle {

// Evenly spaced cells that read the same slots, none of them padding. An axis has one for its
// interior and one for each way in which a window hangs over an edge. Backward, it has those for
// each phase of the stride, so no product is spent on the zeros between strided outputs.
struct Stretch {
  int64_t cells = 0;
  int64_t width = 1;  // positions in each cell: the fold, or fewer
  Interval slots;
  int64_t target = 0;  // the first cell's first position
  int64_t source = 0;  // of the first cell's first slot
  int64_t target_step = 0;
  int64_t source_step = 0;
  int64_t slot_step = 0;  // in the source
};

struct AxisWalk {
  static constexpr int32_t kNoTap = -1;

  AxisWalk() = default;
  // Backward, a fold other than 1 must be a multiple of the stride.
  AxisWalk(const WindowAxis& axis, Direction direction, int64_t fold = 1);

  // Folds an unfolded axis of stride 1 for a lanewise product. There each position of a cell reads
  // the source at its own place, so the slots remain taps.
  void fold_lanewise(int64_t positions);

  int64_t slots() const { return std::ssize(taps) / fold; }
  int64_t cells() const;
  double mean_slots() const;  // that a cell reads

  int64_t sources = 0;
  int64_t targets = 0;
  int64_t fold = 1;
  std::vector<int32_t> taps;  // [slot][position in the cell]: the tap that joins the two
  std::vector<Stretch> stretches;
};

}  // namespace treadle
