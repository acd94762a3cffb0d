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

#include <array>
#include <cstdint>

#include "kernels/simd/matmul.h"

namespace treadle::simd {

// What the product and its guard need to know of one panel of a block of the right operand.
struct alignas(64) PanelProfile {
  static constexpr int kColumns = 64;

  // A sum starts at `first`, and ends with `last` too much. The two differ by the cross terms.
  std::array<float, kColumns> first;
  std::array<float, kColumns> last;

  float scale;  // the root mean square that rows are brought to; the same for all of a block
  // A row passes if its clipped sum is above least_sum + sum_per_error * its own error.
  float least_sum;
  float sum_per_error;
};

struct FastProduct {
  static constexpr int64_t kTileRows = 8;
  static constexpr int64_t kRowMultiple = 32;  // rows are prepared 16 at a time

  // The root mean square of a sample of `b`, which has `depth` rows.
  float (*find_scale)(const Matrix& b, int64_t depth, int64_t columns);

  // Of one whole, packed panel.
  void (*profile)(const float* panel, int64_t depth, float scale, PanelProfile& profile);

  // Like MatmulMicrokernels::multiply, for contiguous rows, whole, packed panels, and a depth of at
  // most kMaxChain. Cutting a block between panels, or at a multiple of kTileRows, changes no bit.
  void (*multiply)(const MatmulBlock& block, const PanelProfile* profiles,
                   const MatmulMicrokernels& usual, const float* a, float* output,
                   void* const* inputs);
};

// Null unless the instruction set is Isa::kAvx512Zen.
const FastProduct* fast_product();

}  // namespace treadle::simd
