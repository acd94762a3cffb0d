// Winograd's inner product of 1968, which trades multiplications for additions:
//
//   a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1
//
// The sums of the last two, the cross terms, are found once for each row and each column. AMD's
// cores have two adders beside their two multipliers. Taking two terms this way and a third as
// usual keeps all four busy, and gives three terms in the time of two.
//
// Its error follows from the cross terms as well as from the true ones. So a guard compares that
// error with a floor under the magnitudes of the true terms, and leaves a tile to the usual
// micro-kernel unless the accuracy contract holds; see docs/kernels.md.
#pragma once

#include <cstdint>

#include "graph/base/function_ref.h"
#include "kernels/simd/isa.h"
#include "kernels/simd/matmul.h"

namespace treadle::simd {

struct FastProduct {
  static constexpr int64_t kLeastRows = 8;

  int64_t least_depth;
  int64_t least_columns;
  int64_t max_depth;        // of a block
  int64_t row_multiple;     // rows that are cut at its multiples leave no vector half empty
  int64_t piece_rows;       // how many repay fetching the right operand
  int64_t streamed_panels;  // if not 0, a block is best this wide, and need not fit any cache
  int64_t profile_bytes;    // a multiple of 64, like the next
  int64_t scratch_bytes;

  // The root mean square of a sample of `b`, which gives the element in a row and a column.
  float (*find_scale)(FunctionRef<float(int64_t, int64_t)> b, int64_t depth, int64_t columns);

  // Writes what the product and its guard need to know of one whole, packed panel.
  void (*profile)(const float* panel, int64_t depth, float scale, void* to);

  // Like MatmulMicrokernels::multiply, for contiguous rows, whole, packed panels, and a depth of at
  // most `max_depth`. Cutting a block between panels, or at a `row_multiple`, changes no bit.
  void (*multiply)(const MatmulBlock& block, const void* profiles, const MatmulMicrokernels& usual,
                   const float* a, float* output, void* const* inputs, void* scratch);
};

// Null unless the instruction set is one of Zen's. Whether it `embeds` broadcasts changes no bit.
const FastProduct* fast_product(bool embeds = has_half_width_pipes());

}  // namespace treadle::simd
