// Convolution by Fourier transform, for filters that are long in the innermost axis alone.
//
// The lines of the target are cut into segments, each of which is a circular convolution. A block
// is one segment for each lane. The transforms are complex and of half a segment's length: a
// target's even and odd positions are the two parts of one signal, and those of a source are two
// real signals, its phases. So no signal mixes two segments or two channels, whose sizes may differ
// by more than the rounding of either.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/base/interval.h"
#include "kernels/cpu/base/gradual_prefetch.h"
#include "kernels/cpu/base/kernel_context.h"
#include "kernels/work/convolution.h"

namespace treadle {

// Seen forward: an input's gradient is the convolution of the output's with the mirrored filter.
struct Segmentation {
  enum Side : uint8_t { kSource, kTarget };

  // The cheapest, or nothing if the convolution is of another kind or has too many channels.
  static std::optional<Segmentation> choose(const ConvGeometry& geometry, Direction direction);

  int64_t phases() const { return 2 * channels[kSource]; }
  int64_t blocks() const { return ceil_div(lines * segments, lanes); }
  double cost() const;  // rough nanoseconds

  // A block's part of a tensor, as [position][channel][lane].
  int64_t block_size(Side side) const { return 2 * points * channels[side] * lanes; }
  void gather(Side side, int64_t block, const float* tensor, float* to, Worker& worker) const;
  void scatter(int64_t block, const float* from, float* target, Worker& worker) const;

  // Adds what a block touches of a tensor, if that is large.
  void list_memory(Side side, const float* tensor, int64_t block, GradualPrefetch& to) const;

  Direction direction;
  int64_t lanes;
  int64_t lines;
  std::array<int64_t, 2> sizes;  // of a line, by side
  std::array<int64_t, 2> channels;
  int64_t taps;
  int64_t pad;  // before the source; it may be negative

  int64_t points = 0;    // of a transform
  int64_t span = 0;      // the targets of a segment
  int64_t segments = 0;  // of a line
};

}  // namespace treadle
