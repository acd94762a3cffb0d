// Winograd's convolution, for small filters of stride 1.
//
// The target is cut into tiles of a few positions along each axis. A tile's sources and the filter
// are each expanded to the tile's points. There a convolution is a product, so each point takes one
// small matmul over the channels, and the sums are contracted to the tile's results. Along one
// axis, 6 points give 4 results of 3 taps: half the multiplications, and an eighth in a volume.
//
// A strip is neighbouring tiles along the innermost axis. A block is the tiles of one piece of
// work, which may lie in several strips.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "graph/base/function_ref.h"
#include "graph/base/interval.h"
#include "kernels/cpu/base/gradual_prefetch.h"
#include "kernels/cpu/conv/guard/target_guard.h"
#include "kernels/simd/winograd.h"
#include "kernels/work/convolution.h"

namespace treadle {

// Seen forward: an input's gradient is the convolution of the output's with the mirrored filter.
struct TiledAxis {
  Interval targets_of(Interval some_tiles) const {
    return {some_tiles.begin * form.outputs(), std::min(some_tiles.end * form.outputs(), targets)};
  }
  Interval sources_of(Interval some_tiles) const {
    const auto [begin, end] = targets_of(some_tiles);
    return {std::max<int64_t>(begin - pad, 0), std::min(end + form.taps - 1 - pad, sources)};
  }

  simd::WinogradForm form;
  simd::WinogradTransforms transforms;
  int64_t sources;
  int64_t targets;
  int64_t pad;  // before the source; it may be negative
  int64_t tiles;
};

struct Strip {
  int64_t image;
  int64_t depth;  // these three count tiles
  int64_t height;
  Interval width;
  int64_t first;  // its first tile, within the block
};

struct WinogradTiling {
  // Each weight is read once for a block. With this many tiles, the shared cache keeps up.
  static constexpr int64_t kMaxBlockTiles = 32;

  // The cheapest, or nothing if the convolution is of another kind or has too many channels.
  static std::optional<WinogradTiling> choose(const ConvGeometry& geometry, Direction direction);

  int points() const { return axes[0].form.points * axes[1].form.points * axes[2].form.points; }
  int taps() const { return axes[0].form.taps * axes[1].form.taps * axes[2].form.taps; }
  int64_t tiles() const { return batch * axes[0].tiles * axes[1].tiles * axes[2].tiles; }

  // Points are numbered in the order in which the passes reach them.
  int first_point(int depth, int height) const {
    return (height * axes[0].form.points + depth) * axes[2].form.points;
  }

  int64_t blocks() const { return ceil_div(tiles(), kMaxBlockTiles); }
  int64_t block_tiles() const { return ceil_div(tiles(), blocks()); }  // at most
  Interval block(int64_t index) const { return share_of(tiles(), index, blocks()); }
  void for_each_strip(Interval block, FunctionRef<void(const Strip&)> visit) const;

  // As many tiles as `block` has, after it.
  Interval next(Interval block) const {
    return {block.end, std::min(block.end + block.size(), tiles())};
  }

  // Adds what a block touches of the source or the target, if that tensor is large.
  enum Side : uint8_t { kSource, kTarget };
  void list_memory(Side side, const float* tensor, Interval block, GradualPrefetch& to) const;

  // Rough nanoseconds.
  double cost() const;

  Direction direction;
  simd::WinogradMicrokernels microkernels;
  int64_t batch;
  int64_t source_channels;
  int64_t target_channels;
  std::array<TiledAxis, kWindowAxes> axes;
};

// How Winograd's transforms enlarge rounding errors.
ErrorSpread error_spread(simd::WinogradForm form);

}  // namespace treadle
