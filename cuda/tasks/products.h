#pragma once

#include "cuda/tasks/task.h"

namespace treadle::cuda {

// A batch of products of float32 matrices, [rows, depth] by [depth, columns]. A convolution has one
// for each group.
struct Products {
  struct Strides {
    Index batch = 0, row = 0, column = 1;
  };

  Index batch = 1, rows = 1, columns = 1, depth = 1;
  Strides left, right, result;

  // The rest is for tiles. The depth may be cut into shares, whose results follow one another.
  Divisor column_tiles, row_tiles, shares;
  Index share_length = 1;
};

// A float32 that takes more terms one after another can miss the accuracy contract.
inline constexpr Index kLongestSum = 1536;

// Tiles with this many slices have registers to spare, and set their sums aside before that.
inline constexpr int kSlicesForAnyDepth = 16;

// Which matrix of a product is the Patches of an image, and so has no strides but the batch's.
enum class Windowed : uint8_t { kNone, kLeft, kTransposedLeft, kResult };

}  // namespace treadle::cuda
