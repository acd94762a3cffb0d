#include "kernels/cpu/elementwise/tile_grid.h"

#include <algorithm>
#include <numeric>

#include "graph/base/interval.h"

namespace treadle {
namespace {

// A tile of a multiple of this many elements has no partial vector.
constexpr int64_t kWidestVector = 16;

uint32_t inputs_broadcast_along(const Formula& formula, int axis) {
  uint32_t inputs = 0;
  for (size_t i = 0; i < formula.inputs.size(); ++i) {
    if (formula.inputs[i].shape[axis] == 1) inputs |= 1U << i;
  }
  return inputs;
}

}  // namespace

TileGrid::TileGrid(const Formula& formula, int64_t max_elements) {
  const int first_of_row = formula.row_axes();
  for (int axis = 0; axis < formula.shape.rank() && formula.shape.elements() > 0; ++axis) {
    if (axis == first_of_row) row_axes = rank;
    if (formula.shape[axis] == 1) continue;
    const uint32_t inputs = inputs_broadcast_along(formula, axis);
    if (rank == row_axes || broadcast[rank - 1] != inputs) {
      sizes[rank] = 1;
      broadcast[rank++] = inputs;
    }
    sizes[rank - 1] *= formula.shape[axis];
  }
  if (rank == 0) sizes[rank++] = 1;

  for (cut = rank - 1; cut > 0 && row_elements * sizes[cut] <= max_elements; --cut) {
    row_elements *= sizes[cut];
  }
  const int64_t line = sizes[cut];
  rows = std::min(line, max_elements / row_elements);
  const int64_t whole_vectors = kWidestVector / std::gcd(row_elements, kWidestVector);
  if (rows < line && rows > whole_vectors) rows -= rows % whole_vectors;
  tiles_per_line = ceil_div(line, rows);
  tiles = formula.shape.elements() / (line * row_elements) * tiles_per_line;
}

}  // namespace treadle
