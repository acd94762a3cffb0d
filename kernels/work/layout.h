#pragma once

#include <cstdint>

namespace treadle {

// Where the rows of an operand lie in the tensor that a step is given for it, in elements. Each row
// is contiguous. Only the CPU is ever given work with other than dense operands; see strided.h.
struct RowLayout {
  bool is_dense() const { return pitch == 0; }  // the operand is then all of that tensor

  // For an operand of matrices with this many rows each.
  int64_t start_of(int64_t row, int64_t rows = INT64_MAX) const {
    return offset + row / rows * matrix_pitch + row % rows * pitch;
  }

  int64_t offset = 0;
  int64_t pitch = 0;         // from one row to the next
  int64_t matrix_pitch = 0;  // in a batch of products, from one matrix to the next
};

}  // namespace treadle
