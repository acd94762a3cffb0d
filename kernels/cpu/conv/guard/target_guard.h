// Finds the positions of a convolution's target at which a shortcut might break the accuracy
// contract. They are then computed term by term.
//
// A shortcut's error at a position follows from all the sources of its tile, but the error that is
// allowed follows from those of its window alone. Both can be told from two sums for each position
// of the source, taken over its channels: of the magnitudes, and of their squares. A position
// passes if a floor under its terms' magnitudes allows the estimate of its error.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/base/kernel.h"
#include "kernels/cpu/conv/guard/filter_profile.h"
#include "kernels/work/convolution.h"

namespace treadle {

// How a shortcut spreads rounding errors along one axis. The variance of a result's error is the
// product of its gains, times the sum over its tile of each source's square times its weights.
struct ErrorSpread {
  static constexpr int kListed = 8;

  int64_t step = 1;    // the targets of a tile
  int64_t extent = 1;  // its sources

  // By place in the tile. A longer tile has the first of each throughout.
  std::array<float, kListed> gains{1};
  std::array<float, kListed> weights{1};
};

class TargetGuard {
 public:
  using Spreads = std::array<ErrorSpread, kWindowAxes>;

  // The strides and dilations are 1, and there is one group. A source in two `parts` is as
  // source_parts.h says, and has a short filter.
  TargetGuard(const ConvGeometry& geometry, Direction direction, int parts, const Spreads& spreads);

  double cost() const;  // rough nanoseconds
  int64_t positions() const {
    return batch_ * axes_[0].targets * axes_[1].targets * width().targets;
  }

  // False if the filter is a constant that allows no shortcut.
  bool prepare(Preparation& preparation);

  // Sets a byte for each position to whether it fails, and returns how many do. If the filter
  // allows no shortcut, that is all, and no byte is set.
  int64_t check(const KernelContext& context, uint8_t* failed) const;

 private:
  // Seen forward: an input's gradient is the convolution of the output's with the mirrored filter.
  struct Axis {
    int64_t tiles() const { return ceil_div(targets, spread.step); }

    int64_t sources;
    int64_t targets;
    int64_t taps;
    int64_t pad;  // before the source; it may be negative
    ErrorSpread spread;
  };

  struct Run;

  const Axis& width() const { return axes_.back(); }
  int64_t source_lines() const { return batch_ * axes_[0].sources * axes_[1].sources; }
  int64_t strips() const;  // of a line
  int64_t profile_size() const;
  void write_profile(const float* filter, float* to, float* scratch) const;
  void sum_line(const Run& run, int64_t line) const;
  void find_needs(const Run& run, Interval chunks, Interval tiles, const float* squares,
                  float* needs) const;
  int64_t check_tiles(const Run& run, int64_t row, Worker& worker) const;

  Direction direction_;
  int parts_;
  int64_t batch_;
  int64_t channels_;  // of the source
  int64_t target_channels_;
  std::array<Axis, kWindowAxes> axes_;

  // Under a long filter, the sums are taken over chunks of several positions along the width. A
  // chunk of the target then passes or fails as one, by the chunks that lie in all of its windows.
  int64_t chunk_;
  int64_t line_size_;  // in chunks, with the padding and room for the last vector

  decltype(simd::MagnitudeMicrokernels::sum_runs) sum_runs_;
  simd::MagnitudeMicrokernels microkernels_;  // along a line
  FilterProfiler profiler_;
  const float* profile_ = nullptr;  // of a constant filter
};

}  // namespace treadle
