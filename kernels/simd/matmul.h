// The micro-kernels of matrix products. Sizes and strides count elements.
#pragma once

#include <cstdint>

#include "kernels/work/epilogue.h"
#include "treadle/dtype.h"

namespace treadle::simd {

// Element (i, j) is at data[i * row_stride + j * column_stride].
struct Matrix {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
};

// A right operand cut into panels of MatmulMicrokernels::panel_columns. A row of a panel is
// contiguous, and can be read to the end of its last vector.
struct Panels {
  const void* data;
  int64_t row_stride;
  int64_t panel_stride;
};

// [rows, depth] times [depth, columns], where the columns are whole panels or less than one.
struct MatmulBlock {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t a_row_stride;
  int64_t a_column_stride;
  Panels b;
  int64_t offset;            // of the block's first element in the output
  int64_t row_stride;        // of the output
  int64_t channel;           // of the block's first column
  bool accumulate;           // whether to add what the output holds
  const Epilogue* epilogue;  // null while more is to be added

  // Weights that a later block will read, to be asked for bit by bit.
  const void* ahead;
  int64_t bytes_ahead;
};

// output[i, j] is the dot product of row i of `a` and row j of `b`, both dense.
struct DotBlock {
  const void* a;
  const void* b;
  int64_t a_rows;
  int64_t b_rows;
  int64_t depth;
  void* output;
  int64_t row_stride;  // of the output
};

struct MatmulMicrokernels {
  // Every tile's height divides this, so rows cut at its multiples leave no short tile.
  static constexpr int64_t kRowMultiple = 24;
  static constexpr int64_t kTileRows = 6;  // on a whole panel

  int64_t lanes;
  int64_t panel_columns;
  int64_t wide_columns;  // of a tile of one row
  // How much of the right operand stays in the L2 cache of the CPUs that have this instruction set.
  int64_t cached_bytes;

  // `a` is the block's first element of the left operand. `output` and `inputs` are the step's.
  void (*multiply)(const MatmulBlock& block, const void* a, void* output, void* const* inputs);

  void (*dots)(const DotBlock& block);

  // Writes `from`, of which one stride is 1, as consecutive dense panels. The last is only as many
  // vectors wide as it needs, and is filled up with zeros.
  void (*pack)(const Matrix& from, int64_t rows, int64_t columns, void* to);

  // Writes `from`, of which one stride is 1, with contiguous rows.
  void (*copy)(const Matrix& from, int64_t rows, int64_t columns, void* to, int64_t row_stride);
};

// For float32, float64, int32 and int64; throws Error for any other type.
MatmulMicrokernels matmul_microkernels(DType dtype);

}  // namespace treadle::simd
