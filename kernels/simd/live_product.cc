#include "kernels/simd/live_product.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/live_product.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/live_terms-inl.h"
#include "kernels/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kLanes<float>;
constexpr int kPanelVectors = kRegisters / 8;

// The shorter a tile is, the more of its terms are zero in all rows.
constexpr int kLeastRows = LiveProduct::kLeastRows;
constexpr int kMostRows = 6;
constexpr int kHeights = kMostRows - kLeastRows + 1;

constexpr int64_t kWord = 64;  // terms
static_assert(LiveProduct::kMaxDepth <= kMaxChain && LiveProduct::kMaxDepth % kWord == 0);

template <bool kHalved, int kRows, int kVectors>
HWY_INLINE void sum_terms(Tile<float, kRows, kVectors>& tile, const MatmulBlock& block,
                          const uint64_t* live, const float* const* left, const float* panel) {
  tile.clear();
  for (int64_t first = 0; first < block.depth; first += kWord) {
    for (uint64_t terms = *live++; __builtin_expect_with_probability(terms != 0, 1, 0.99);
         terms &= terms - 1) {
      const int64_t k = first + std::countr_zero(terms);
      V right[kVectors];
      unroll<kVectors>([&](int v) TREADLE_INLINE {
        right[v] = hn::LoadU(D(), panel + (k * kVectors + v) * kWidth);
      });
      unroll<kRows>([&](int row) TREADLE_INLINE {
        tile.template add_product<kHalved>(row, left[row][k], right);
      });
    }
  }
}

// `count` tiles' rows, from `row` on.
template <int kRows, int kVectors>
void multiply_tiles(const MatmulBlock& block, const float* a, float* output, void* const* inputs,
                    int64_t row, int64_t count) {
  const int last_lanes = static_cast<int>((block.columns - 1) & (kWidth - 1)) + 1;
  for (; count > 0; --count, row += kRows) {
    const float* left[kRows];
    unroll<kRows>([&](int i) TREADLE_INLINE { left[i] = a + (row + i) * block.a_row_stride; });
    uint64_t live[LiveProduct::kMaxDepth / kWord];
    for (int64_t k = 0; k < block.depth; k += kWord) {
      live[k / kWord] = live_terms<kRows>([&](int i) TREADLE_INLINE { return left[i] + k; },
                                          std::min(kWord, block.depth - k));
    }
    const auto* panel = static_cast<const float*>(block.b.data);
    for (int64_t column = 0; column < block.columns;
         column += kVectors * kWidth, panel += block.b.panel_stride) {
      Tile<float, kRows, kVectors> tile;
      if (kMayHalve<float> && gains_from_halving(last_lanes)) {
        sum_terms<kMayHalve<float>>(tile, block, live, left, panel);
      } else {
        sum_terms<false>(tile, block, live, left, panel);
      }
      const TilePosition position{block.offset + row * block.row_stride + column, block.row_stride,
                                  block.channel + column, last_lanes};
      if (block.epilogue != nullptr) tile.apply(*block.epilogue, inputs, position);
      tile.store(output, position);
    }
  }
}

template <int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{&multiply_tiles<kLeastRows + kIndex % kHeights, 2 + kIndex / kHeights>...};
}

// In tiles of two neighbouring heights.
void multiply(const MatmulBlock& block, const void* left, void* to, void* const* inputs) {
  static constexpr auto kTiles =
      tile_table(std::make_integer_sequence<int, (kPanelVectors - 1) * kHeights>());
  const auto* const a = static_cast<const float*>(left);
  auto* const output = static_cast<float*>(to);
  const int64_t count = (block.rows + kMostRows - 1) / kMostRows;
  const int64_t rows = block.rows / count;
  const int64_t taller = block.rows % count;
  const auto* tiles = &kTiles[(block.b.row_stride / kWidth - 2) * kHeights + rows - kLeastRows];
  if (taller > 0) tiles[1](block, a, output, inputs, 0, taller);
  tiles[0](block, a, output, inputs, taller * (rows + 1), count - taller);
}

}  // namespace

LiveProduct describe_live_product() { return {multiply}; }

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

LiveProduct live_product() { return TREADLE_FOR_ACTIVE_ISA(describe_live_product)(); }

}  // namespace treadle::simd
#endif
