// Expands a block of tiles to their points, an axis at a time: height, depth, then width.
//
// The block's strips are laid end to end, with their padding. So the first two passes run along
// whole rows, whatever the channels, and neighbouring tiles share them.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/conv/winograd/tiling.h"

namespace treadle {

class InputTransform {
 public:
  enum Operand : uint8_t { kSource, kGradient };  // the second has the target's shape

  // Where along_width() puts the first lane of a vector of channels.
  struct Layout {
    int64_t point_stride, vector_stride, tile_stride;
  };

  // `tiling` must outlive this. It takes one of `parts` tensors that share the channels evenly.
  InputTransform(const WinogradTiling& tiling, Operand operand, int parts = 1);

  int64_t scratch_size() const { return (rows() + 1) * row_stride_; }

  // The expansion of one block, in scratch that it borrows.
  class Block {
   public:
    Block(const InputTransform& transform, const float* tensor, Interval tiles, float* scratch);

    // Once for each point of the height, before any of its points is asked for.
    void along_depth(int height) const;

    // The points along the width, for one of the depth and one of the height.
    void along_width(int depth, int height, float* to, const Layout& layout) const;

   private:
    void along_height(const float* tensor, const Strip& strip);
    float* row(int depth, int height) const;

    const InputTransform& transform_;
    float* scratch_;
    int64_t length_ = 0;  // of a row
    size_t tiles_;
    std::array<int32_t, WinogradTiling::kMaxBlockTiles> starts_;
  };

 private:
  struct Axis {
    simd::Expansion expansion;
    int64_t size;
    int64_t pad;
    int64_t step;  // from one tile to the next
  };

  int64_t rows() const { return int64_t{t_.axes[0].form.points} * t_.axes[1].form.points; }

  const WinogradTiling& t_;
  int64_t channels_;
  std::array<Axis, kWindowAxes> axes_;
  int64_t row_stride_;
};

// Rows an odd number of cache lines apart do not crowd into a few sets of the cache.
constexpr int64_t spread_out(int64_t floats) { return ((floats + 15) / 16 | 1) * 16; }

}  // namespace treadle
