// How a formula's output is cut into tiles, and what each input gives to a tile.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/work/elementwise.h"

namespace treadle {

// Neighbouring axes along which the same inputs are broadcast count as one. One axis is then cut: a
// tile is `rows` of its indices, with all the axes after it whole. So a tile is contiguous in the
// output, and its part of any input is contiguous too, though it may need repeating. If operands
// are strided, a tile is either within one of their rows, or several whole ones.
struct TileGrid {
  TileGrid(const Formula& formula, int64_t max_elements);

  bool is_broadcast(int input, int axis) const { return (broadcast[axis] >> input & 1) != 0; }

  int rank = 0;  // at least 1
  std::array<int64_t, Shape::kMaxRank> sizes{};
  std::array<uint32_t, Shape::kMaxRank> broadcast{};  // a bit for each input

  int row_axes = 0;  // as the formula's
  int cut = 0;
  int64_t row_elements = 1;    // the product of the sizes after `cut`
  int64_t rows = 1;            // the last tile along `cut` may have fewer
  int64_t tiles_per_line = 1;  // along `cut`
  int64_t tiles = 1;
};

}  // namespace treadle
