// How a convolution fills vectors.
//
// Lanes hold consecutive elements of the target. Many channels are cut into panels. Few would leave
// lanes idle, so neighbouring positions are folded into one pixel, and the filter is packed as the
// banded matrix that computes them all. Small groups share a vector through a block-diagonal matrix
// likewise. Both multiply zeros, which a permuted product avoids at the price of a shuffle for each
// term. A depthwise filter needs neither, and takes a lanewise product.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "kernels/cpu/conv/direct/axis_walk.h"
#include "kernels/simd/conv.h"
#include "kernels/work/convolution.h"

namespace treadle {

// The target's channels that one tile computes. In the packed filter a panel is
// [taps of each axis..., rows, row_length].
struct Panel {
  Interval targets;
  Interval sources;        // the channels that those read
  int64_t rows = 0;        // one per source channel; of one group, if each lane finds its own
  int64_t row_length = 0;  // the targets of a whole pixel, rounded up to vectors
  int64_t offset = 0;
};

struct Tiling {
  Tiling(const ConvGeometry& conv, Direction towards,
         simd::Operands operands = simd::Operands::kFloat32);

  // Changes to a permuted product, if there is one and it is cheaper.
  void consider_permuting();

  const AxisWalk& inner() const { return axes.back(); }
  // From one position of the target to the next.
  int64_t target_stride() const { return std::max(geometry.target_pitch, target_channels); }
  bool is_permuted() const { return !permuted_lanes.empty(); }

  // An outer tap is a pair of taps of the two outer axes, numbered row by row.
  int64_t outer_taps() const { return axes[0].taps() * axes[1].taps(); }
  int64_t slab_size(const Panel& panel) const {
    return inner().taps() * panel.rows * panel.row_length;
  }
  // Where the weights of a panel for an outer tap begin in the packed filter.
  int64_t slab_offset(const Panel& panel, int64_t outer_tap) const {
    return panel.offset + outer_tap * slab_size(panel);
  }
  int64_t packed_size() const { return slab_offset(panels.back(), outer_taps()); }

  // Rough nanoseconds: for one row of the target's innermost axis, and for all of the target.
  double line_cost(double outer_taps) const;
  double cost() const;

  // With a ConvBlocking's regions. They grow with the taps, and backward with the strides.
  size_t table_bytes() const;

  ConvGeometry geometry;
  Direction direction;
  simd::GridKernel kernel;
  int64_t source_channels;
  int64_t target_channels;
  bool lanewise;
  std::vector<Panel> panels;
  std::array<AxisWalk, kWindowAxes> axes;  // only the last is folded, and only with one panel
  bool gaps = false;                       // the packed filter has some between its weights
  std::vector<int32_t> permuted_lanes;     // empty unless the product is permuted

 private:
  size_t patches() const;  // of a panel: the ways in which a window can lie over the edges
  double mean_outer_taps() const;
  std::vector<Panel> cut_panels() const;
  void place_panels();
  int64_t choose_fold() const;
};

}  // namespace treadle
