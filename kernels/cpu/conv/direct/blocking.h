// The target of a convolution, cut into blocks, and each block into products for the micro-kernel.
//
// A line is the target's innermost spatial axis at one place of the batch and the outer axes. A
// region is the lines of one stretch of each outer axis, in all of the batch: they read the same
// outer taps. A tile may take its rows from several lines, so edges fill tiles too.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/base/function_ref.h"
#include "kernels/cpu/conv/direct/tiling.h"
#include "kernels/simd/conv.h"

namespace treadle {

// Pixels that all read the same taps, for one panel. The left of each offset is in the source.
struct Patch {
  simd::Grid pixels;   // the other is in the target
  simd::Grid weights;  // the other is in the packed filter; one place for each row of it
  int64_t channel;     // the first of the target
  int columns;
  simd::Permutation permutation;
};

class ConvBlocking {
 public:
  // Blocks cost about `block_cost` over all panels, and have a multiple of `line_unit` lines where
  // their region has many. `tiling` must outlive this. The source's channels are shared evenly
  // by `parts` tensors.
  ConvBlocking(const Tiling& tiling, double block_cost, int64_t line_unit, int parts = 1);

  int parts() const { return parts_; }
  int64_t blocks() const { return blocks_; }

  // As share_of(), but the shares are nearly equal in cost: blocks at the edges cost less.
  Interval blocks_of(int64_t share, int64_t shares) const;

  // Of the whole cost, what the earlier blocks have.
  double share_before(int64_t block) const;

  // Visits the patches of one block, for some of the panels, with only some of the outer taps. A
  // second part of the source lies `apart` from the first.
  void for_each_patch(int64_t block, Interval panels, Interval outer_taps, simd::Offsets* scratch,
                      FunctionRef<void(const Patch&)> visit, int64_t apart = 0) const;
  int64_t scratch_size() const { return scratch_size_; }

 private:
  struct Region {
    const Stretch* depth;
    const Stretch* height;
    int64_t lines;
    int64_t block_lines;
    int64_t shares;  // the blocks that share the same lines
    int64_t first_block;
    double cost_before;
    double line_cost;
  };

  const Region& region_of(int64_t block) const;
  void list_lines(const Region& region, int64_t first, std::span<simd::Offsets> lines) const;
  int64_t list_outer_taps(const Region& region, Interval wanted, simd::Offsets* taps) const;
  simd::Grid list_weights(const Panel& panel, const Stretch& stretch,
                          std::span<const simd::Offsets> outer_taps, int64_t apart,
                          simd::Offsets* starts) const;

  const Tiling& tiling_;
  int parts_;
  int64_t source_stride_;  // from one position to the next
  int64_t line_pixels_;
  std::vector<Region> regions_;
  int64_t blocks_ = 0;
  double cost_ = 0;
  int64_t scratch_size_ = 0;
};

}  // namespace treadle
