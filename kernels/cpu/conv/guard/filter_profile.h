// What the guard has to know of a filter: how much error its weights can cause, and how little they
// can add to a window's sum of magnitudes.
//
// A kernel is the taps that join one source channel to one target channel. Channels differ widely
// in scale, so each weight is seen as (scale of its source) * (scale of its target) * (a plain
// weight), with the scales chosen so that no kernel of plain weights has a root mean square above
// 1. A target's scale enlarges its error and its terms alike, and so drops out. A source's is
// applied to the data. One profile of the plain weights then serves all targets, as their worst.
#pragma once

#include <cstdint>

#include "kernels/simd/magnitudes.h"
#include "kernels/work/convolution.h"

namespace treadle {

struct FilterProfile {
  // False if some kernel is in fixed point, or a weight is not finite. Nothing else is set then.
  bool allows_shortcut;

  // Of a result's rounding error, over that of a single product: summing channels adds to it.
  float error_growth;

  simd::MagnitudeFloor floor;
};

class FilterProfiler {
 public:
  FilterProfiler(const ConvGeometry& geometry, Direction direction);

  int64_t scratch_size() const;  // in floats

  // Also writes the scale of each source channel.
  FilterProfile profile(const float* filter, float* source_scales, float* scratch) const;

 private:
  simd::Kernels kernels_of(const float* filter, int64_t source) const;
  float find_scales(const float* filter, float* norms, float* source_scales,
                    float* target_scales) const;

  bool forward_;
  int64_t taps_;
  int64_t sources_;
  int64_t targets_;
  simd::MagnitudeMicrokernels microkernels_;
  int64_t row_;  // the targets, in whole vectors
};

}  // namespace treadle
