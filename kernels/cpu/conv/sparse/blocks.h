// A filter as a matrix of terms by channels, cut into blocks that stay in the nearest cache.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/simd/sparse.h"
#include "kernels/work/convolution.h"

namespace treadle {

// A run is the terms of a window that are consecutive in the source: all channels of the taps along
// the width, or of one tap if that axis is dilated. No block reaches over the end of a run.
struct FilterBlocks {
  struct Run {
    std::array<int64_t, kWindowAxes> tap;  // the first
    int64_t offset;                        // in the source, from the window's start
  };

  // The channels that a tile computes. Packed, a panel is [term][width].
  struct Panel {
    Interval channels;
    int64_t width;  // in floats, of whole vectors
    int64_t offset;
  };

  // The sizes alone, which are quick to find.
  struct Counts {
    Counts(const ConvGeometry& conv, const simd::SparseMicrokernels& microkernels);

    int64_t vectors;
    int64_t panels;
    int64_t unit;  // a panel's vectors are a multiple of this, to keep its cache lines whole
    int64_t runs;
    int64_t run_terms;
    int64_t run_blocks;
  };

  FilterBlocks(const ConvGeometry& conv, const simd::SparseMicrokernels& kernels);

  int64_t terms() const { return counts.runs * counts.run_terms; }
  int64_t packed_size() const { return panels.back().offset + terms() * panels.back().width; }

  simd::SparseMicrokernels microkernels;
  Counts counts;
  std::vector<Run> runs;
  std::vector<simd::TermBlock> blocks;  // of all runs, in the filter's order
  std::vector<Panel> panels;
};

}  // namespace treadle
