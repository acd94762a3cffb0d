// Winograd's convolution, for small filters of stride 1.
//
// The target is cut into tiles of a few positions along each axis. A tile's sources and the filter
// are each expanded to the tile's points. There a convolution is a product, so each point takes one
// small matmul over the channels, and the sums are contracted to the tile's results. Along one
// axis, 6 points give 4 results of 3 taps: half the multiplications, and an eighth in a volume.
//
// A strip is neighbouring tiles along the innermost axis. A block is the tiles of one piece of
// work, which may lie in several strips.
//
// With few channels the transforms cost more than the products. A volume is then taken plane by
// plane: each is transformed once and meets all three planes of the filter, and the sums that are
// not yet complete are carried to the next.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "graph/base/function_ref.h"
#include "graph/base/interval.h"
#include "kernels/cpu/base/gradual_prefetch.h"
#include "kernels/cpu/conv/guard/target_guard.h"
#include "kernels/simd/winograd_products.h"
#include "kernels/simd/winograd_transforms.h"
#include "kernels/work/convolution.h"

namespace treadle {

// Seen forward: an input's gradient is the convolution of the output's with the mirrored filter.
struct TiledAxis {
  Interval targets_of(Interval some_tiles) const {
    return {std::max<int64_t>(some_tiles.begin * form.outputs() - lag, 0),
            std::min(some_tiles.end * form.outputs() - lag, targets)};
  }
  Interval sources_of(Interval some_tiles) const {
    return {std::max<int64_t>(some_tiles.begin * form.outputs() - pad, 0),
            std::min(some_tiles.end * form.outputs() + form.taps - 1 - pad, sources)};
  }

  simd::WinogradForm form;
  simd::Contraction contraction;
  int64_t sources;
  int64_t targets;
  int64_t pad;  // before the source; it may be negative
  int64_t tiles;
  // If sums are carried along it, a tile is one source, and completes the target this far behind.
  int64_t lag = 0;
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
  static std::optional<WinogradTiling> choose(const ConvGeometry& geometry, Direction direction,
                                              bool may_carry);

  bool carries() const { return axes[0].lag > 0; }
  int filter_planes() const { return static_cast<int>(axes[0].lag) + 1; }

  int points() const { return axes[0].form.points * axes[1].form.points * axes[2].form.points; }
  int taps() const { return axes[0].form.taps * axes[1].form.taps * axes[2].form.taps; }
  int64_t tiles() const { return batch * axes[0].tiles * axes[1].tiles * axes[2].tiles; }

  // Points are numbered in the order in which the passes reach them.
  int first_point(int depth, int height) const {
    return (height * axes[0].form.points + depth) * axes[2].form.points;
  }

  // If sums are carried, a block lies in one plane, and each plane is cut alike.
  int64_t cut_tiles() const { return carries() ? axes[1].tiles * axes[2].tiles : tiles(); }
  int64_t blocks() const { return ceil_div(cut_tiles(), kMaxBlockTiles); }
  int64_t block_tiles() const { return ceil_div(cut_tiles(), blocks()); }  // at most
  Interval block(int64_t index) const { return share_of(cut_tiles(), index, blocks()); }
  void for_each_strip(Interval block, FunctionRef<void(const Strip&)> visit) const;

  // The tiles that a thread is likely to take after those of `block`.
  Interval next(Interval block) const {
    const int64_t step = carries() ? cut_tiles() : block.size();
    return {block.begin + step, std::min(block.end + step, tiles())};
  }

  // Adds what a block touches of the source or the target, if that tensor is large.
  enum Side : uint8_t { kSource, kTarget };
  void list_memory(Side side, const float* tensor, int64_t channels, Interval block,
                   GradualPrefetch& to) const;

  // Rough nanoseconds.
  double cost() const;

  Direction direction;
  simd::WinogradProducts microkernels;
  int64_t batch;
  int64_t source_channels;
  int64_t target_channels;
  std::array<TiledAxis, kWindowAxes> axes;
};

// How Winograd's transforms enlarge rounding errors.
ErrorSpread error_spread(const TiledAxis& axis);

}  // namespace treadle
