#include "kernels/simd/skewed_product.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/skewed_product.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kLanes<float>;
constexpr int kMostVectors = std::min<int>(4, 32 / kWidth);
constexpr int64_t kColumns = kMostVectors * kWidth;

// Where a tile has too few sums to hide the latency of a multiply-add, several sets of them take
// the terms in turn.
constexpr int sets_of(int sums) { return std::clamp(8 / sums, 1, 4); }

template <int kRows, int kSets, int kVectors>
HWY_INLINE void add_chain(Tile<float, 1, kVectors>* tiles, const float* const* rows, Interval terms,
                          const float* weights) {
  Tile<float, kSets, kVectors> sets[kRows];
  unroll<kRows>([&](int row) TREADLE_INLINE { sets[row].clear(); });
  const auto add = [&](int set, int64_t k) TREADLE_INLINE {
    V left[kRows];
    unroll<kRows>([&](int row) TREADLE_INLINE { left[row] = hn::Set(D(), rows[row][k]); });
    unroll<kVectors>([&](int v) TREADLE_INLINE {
      V right = hn::Load(D(), weights + (k * kVectors + v) * kWidth);
      if constexpr (kRows > 1) right = in_register(right);
      unroll<kRows>([&](int row) TREADLE_INLINE {
        sets[row].sums[set][v] = hn::MulAdd(left[row], right, sets[row].sums[set][v]);
      });
    });
  };
  int64_t k = terms.begin;
  for (; k + kSets <= terms.end; k += kSets) {
    unroll<kSets>([&](int set) TREADLE_INLINE { add(set, k + set); });
  }
  for (; k < terms.end; ++k) add(0, k);
  unroll<kRows>([&](int row) TREADLE_INLINE {
    sets[row].for_each([&](V& sum, int, int v) TREADLE_INLINE { tiles[row].sums[0][v] += sum; });
  });
}

// Adds some terms of each row to its tile.
template <int kRows, int kSets, int kVectors>
HWY_INLINE void add_terms(Tile<float, 1, kVectors>* tiles, const float* const* rows, Interval terms,
                          const float* weights) {
  for (int64_t k = terms.begin; k < terms.end; k += SkewedStrip::kChain) {
    add_chain<kRows, kSets>(tiles, rows, {k, std::min(k + SkewedStrip::kChain, terms.end)},
                            weights);
  }
}

template <int kVectors>
void multiply_gates(const SkewedStrip& strip) {
  const int last_lanes = static_cast<int>(strip.columns - (kVectors - 1) * kWidth);
  // A sum has the same bits whether or not another row is beside it.
  constexpr int kSetsOfTwo = sets_of(2 * kVectors);
  const float* const rows[] = {strip.row, strip.next_row};
  for (int64_t gate = 0; gate < strip.gates; ++gate) {
    const float* weights = strip.weights + gate * strip.depth * kVectors * kWidth;
    float* partial = strip.partial + gate * kColumns;
    Tile<float, 1, kVectors> tiles[2];
    tiles[0].clear();
    tiles[1].clear();
    if (strip.resumes) {
      tiles[0].for_each([&](V& sum, int, int v)
                            TREADLE_INLINE { sum = hn::Load(D(), partial + v * kWidth); });
    } else {
      add_terms<1, kSetsOfTwo>(tiles, rows, strip.earlier, weights);
    }
    add_terms<1, sets_of(kVectors)>(tiles, rows, strip.once, weights);
    if (strip.next_row != nullptr) {
      add_terms<2, kSetsOfTwo>(tiles, rows, strip.twice, weights);
      tiles[1].for_each([&](V& sum, int, int v)
                            TREADLE_INLINE { hn::Store(sum, D(), partial + v * kWidth); });
    } else {
      add_terms<1, kSetsOfTwo>(tiles, rows, strip.twice, weights);
    }
    const int64_t column = strip.column + gate * strip.gate_stride;
    const TilePosition position{column, 0, column, last_lanes};
    tiles[0].apply(*strip.epilogue, strip.inputs, position);
    tiles[0].store(strip.output, position);
  }
}

template <int... kIndex>
constexpr auto width_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{&multiply_gates<kIndex + 1>...};
}

void multiply(const SkewedStrip& strip) {
  static constexpr auto kWidths = width_table(std::make_integer_sequence<int, kMostVectors>());
  kWidths[(strip.columns - 1) / kWidth](strip);
}

}  // namespace

SkewedMicrokernels describe_skewed() { return {kWidth, kColumns, multiply}; }

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

SkewedMicrokernels skewed_microkernels() { return TREADLE_FOR_ACTIVE_ISA(describe_skewed)(); }

}  // namespace treadle::simd
#endif
