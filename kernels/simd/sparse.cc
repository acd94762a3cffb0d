#include "kernels/simd/sparse.h"

#include <array>
#include <bit>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/sparse.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kLanes<float>;

// The wider a tile is, the less the loads of its left operand count. With more columns than these,
// too few terms' weights would fit the nearest cache, or too few sums the registers.
constexpr int kMaxVectors = kRegisters == 32 ? 8 : 6;

HWY_INLINE uint64_t zero_bits(V values) {
  uint64_t bits = 0;
  hn::StoreMaskBits(D(), hn::Eq(values, hn::Zero(D())), reinterpret_cast<uint8_t*>(&bits));
  return bits;
}

// For a block whose last term is in this many vectors. The last vector ends with it.
template <int kVectors>
void mask_rows(const float* left, std::span<const Offsets> rows, int terms, uint64_t* masks) {
  const uint64_t all = ~uint64_t{0} >> (TermBlock::kMaxTerms - terms);
  const int64_t last = kVectors == 1 ? 0 : terms - kWidth;
  for (const Offsets row : rows) {
    const float* values = left + row.left;
    uint64_t zeros =
        zero_bits(kVectors == 1 ? load_first(D(), values, terms) : hn::LoadU(D(), values + last))
        << last;
    unroll<kVectors - 1>([&](int v) TREADLE_INLINE {
      zeros |= zero_bits(hn::LoadU(D(), values + v * kWidth)) << (v * kWidth);
    });
    *masks++ = all & ~zeros;
  }
}

template <int... kIndex>
constexpr auto mask_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{&mask_rows<kIndex + 1>...};
}

// A few rows pass all the blocks, so that the source is read in long runs.
void find_nonzeros(const float* left, std::span<const Offsets> rows,
                   std::span<const TermBlock> blocks, uint64_t* masks, int64_t stride) {
  constexpr size_t kAtOnce = 8;
  static constexpr auto kMasks =
      mask_table(std::make_integer_sequence<int, TermBlock::kMaxTerms / kWidth>());
  for (size_t first = 0; first < rows.size(); first += kAtOnce) {
    const auto some = rows.subspan(first, std::min(kAtOnce, rows.size() - first));
    uint64_t* mask = masks + first;
    for (const auto [offset, terms] : blocks) {
      kMasks[(terms - 1) / kWidth](left + offset, some, terms, mask);
      mask += stride;
    }
  }
}

struct PairPosition {
  int64_t rows[2];
  int64_t channel;
  int last_lanes;
};

HWY_INLINE int64_t row_offset(const PairPosition& position, int row) { return position.rows[row]; }

template <int kVectors>
using PairTile = Tile<float, 2, kVectors, PairPosition>;

// Adds the terms of `mask` to the rows from kBegin up to kEnd, which share each load of a weight.
template <int kBegin, int kEnd, int kVectors>
HWY_INLINE void add_terms(PairTile<kVectors>& tile, const float* const* left, const float* right,
                          uint64_t mask) {
  for (; __builtin_expect_with_probability(mask != 0, 1, 0.95); mask &= mask - 1) {
    const int64_t term = std::countr_zero(mask);
    const float* weights = right + term * (kVectors * kWidth);
    asm("" : "+r"(weights));  // Intel's CPUs split a multiply-add whose address has an index
    V values[kEnd - kBegin];
    unroll<kEnd - kBegin>([&](int i)
                              TREADLE_INLINE { values[i] = hn::Set(D(), left[kBegin + i][term]); });
    unroll<kVectors>([&](int v) TREADLE_INLINE {
      V weight = hn::Load(D(), weights + v * kWidth);
      if constexpr (kEnd - kBegin > 1) weight = in_register(weight);
      unroll<kEnd - kBegin>([&](int i) TREADLE_INLINE {
        tile.sums[kBegin + i][v] = hn::MulAdd(values[i], weight, tile.sums[kBegin + i][v]);
      });
    });
  }
}

template <int kVectors>
void multiply_rows(const SparseProduct& product) {
  const SparseProduct p = product;  // which no store can change
  const int last_lanes = ((p.columns - 1) & (kLanes<float> - 1)) + 1;
  const float* ahead = p.ahead;
  const float* addend = nullptr;
  for (const auto [kind, input] : *p.epilogue) {
    if (kind == Epilogue::Kind::kAddTensor) addend = static_cast<const float*>(p.operands[input]);
  }
  for (size_t i = 0; i < p.rows.size(); i += 2) {
    for (int line = 0; line < p.lines_ahead; ++line, ahead += 16) __builtin_prefetch(ahead, 0, 2);
    // The partner of a last, odd row has no terms, and is stored first in that row's place.
    const bool has_partner = i + 1 < p.rows.size();
    const Offsets rows[] = {p.rows[has_partner ? i + 1 : i], p.rows[i]};
    const uint64_t masks[] = {has_partner ? p.masks[i + 1] : 0, p.masks[i]};
    const float* const left[] = {p.left + rows[0].left, p.left + rows[1].left};
    const PairPosition position{
        {rows[0].other + p.channel, rows[1].other + p.channel}, p.channel, last_lanes};
    PairTile<kVectors> tile;
    if (addend != nullptr) {  // it arrives while the rows are summed
      constexpr int kLines = (kVectors * kWidth + 15) / 16;
      unroll<2 * kLines>(
          [&](int j) { __builtin_prefetch(addend + position.rows[j / kLines] + j % kLines * 16); });
    }
    tile.clear();
    add_terms<0, 2>(tile, left, p.right, masks[0] & masks[1]);
    add_terms<0, 1>(tile, left, p.right, masks[0] & ~masks[1]);
    add_terms<1, 2>(tile, left, p.right, masks[1] & ~masks[0]);
    if (p.accumulate) tile.add(p.sums, position);
    tile.apply(*p.epilogue, p.operands, position);
    tile.store(p.sums, position);
  }
}

template <int... kIndex>
constexpr auto width_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{&multiply_rows<SparseMicrokernels::kMinVectors + kIndex>...};
}

void multiply(const SparseProduct& product) {
  constexpr int kLeast = SparseMicrokernels::kMinVectors;
  static constexpr auto kWidths =
      width_table(std::make_integer_sequence<int, kMaxVectors - kLeast + 1>());
  kWidths[(product.columns - 1) / kWidth + 1 - kLeast](product);
}

}  // namespace

SparseMicrokernels describe_sparse() {
  return {find_nonzeros, multiply, kLanes<float>, kMaxVectors};
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

SparseMicrokernels sparse_microkernels() { return TREADLE_FOR_ACTIVE_ISA(describe_sparse)(); }

}  // namespace treadle::simd
#endif
