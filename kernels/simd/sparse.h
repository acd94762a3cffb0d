// Products that skip the zeros of their left operand; see kernels/cpu/conv/sparse/convolve.cc.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/simd/conv.h"

namespace treadle::simd {

// Consecutive terms of a row, few enough for one word to have a bit for each.
struct TermBlock {
  static constexpr int kMaxTerms = 64;

  int64_t offset;  // from the row's start
  int terms;
};

// For each of `rows` and each column c, with i running over the bits of that row's mask:
//
//   sums[row.other + channel + c] = the sum of left[row.left + i] * weight[i][c]
//
// `right` has the weights as pack() leaves them. The width is `columns` in whole vectors. Rows are
// taken in pairs, and the order of a row's sum depends on its partner's mask.
struct SparseProduct {
  const void* left;  // in float32, or as round_source() leaves it
  const float* right;
  float* sums;
  std::span<const Offsets> rows;
  const uint64_t* masks;
  int columns;

  // Until the last terms are added, the sums stay here, as [row][width], aligned, and with room for
  // whole pairs. The rows of `sums` may lie so far apart that they crowd into a few cache sets.
  float* partial_sums;
  bool accumulate;  // whether they hold any yet

  // Each pair asks for this many more cache lines from `ahead` on.
  const float* ahead;
  int lines_ahead;

  const Epilogue* epilogue;  // null while more is to be added
  void* const* operands;     // the epilogue's
  int64_t channel;
};

struct SparseMicrokernels {
  static constexpr int kMinVectors = 2;

  // Writes the masks of the nonzero values, as masks[block * stride + row].
  void (*find_nonzeros)(const float* left, std::span<const Offsets> rows,
                        std::span<const TermBlock> blocks, uint64_t* masks, int64_t stride);
  // Writes a bit for each of `count` values, in whole words, which is 1 unless that is zero.
  void (*map_nonzeros)(const float* values, int64_t count, uint64_t* bits);
  // Null for float32. It does the same, and writes the values in bfloat16 too, with zeros to the
  // end of the last word. A product may read one value past those of its terms.
  void (*round_source)(const float* values, int64_t count, uint64_t* bits, uint16_t* rounded);
  // Writes some rows of weights, each of packed_width() floats, to an aligned place.
  void (*pack)(const float* from, int64_t row_stride, int64_t rows, int64_t columns, float* to);
  void (*multiply)(const SparseProduct& product);
  int lanes;
  int max_vectors;
  int weights_per_float;

  int64_t packed_width(int64_t vectors) const {
    return ceil_div(vectors, weights_per_float) * lanes;
  }
};

SparseMicrokernels sparse_microkernels(Operands operands);

}  // namespace treadle::simd
