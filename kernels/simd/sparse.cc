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

// Hides the offsets from the compiler, as tile-inl.h does for its own positions.
HWY_INLINE PairPosition afresh(PairPosition position) {
  asm volatile("" : "+r"(position.rows[0]), "+r"(position.rows[1]));
  return position;
}

template <int kVectors>
using PairTile = Tile<float, 2, kVectors, PairPosition>;

// Adds the first term of `mask` to the rows from kBegin up to kEnd, which share each weight, and
// clears its bit.
template <int kBegin, int kEnd, int kVectors>
HWY_INLINE void take_term(PairTile<kVectors>& tile, const float* const* left, const float* right,
                          uint64_t& mask) {
  const int64_t term = std::countr_zero(mask);
  mask &= mask - 1;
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

// Two multipliers with a latency of 4 need 8 sums. Rows that have fewer take their own terms in
// turn, for as long as both have some.
template <int kVectors>
HWY_INLINE void add_terms(PairTile<kVectors>& tile, const float* const* left, const float* right,
                          const uint64_t* masks) {
  const auto goes_on = [](bool more) { return __builtin_expect_with_probability(more, 1, 0.95); };
  uint64_t both = masks[0] & masks[1];
  uint64_t first = masks[0] ^ both;
  uint64_t second = masks[1] ^ both;
  while (goes_on(both != 0)) take_term<0, 2>(tile, left, right, both);
  if constexpr (kVectors < 8) {
    for (int turns = std::min(std::popcount(first), std::popcount(second)); goes_on(turns > 0);
         --turns) {
      take_term<0, 1>(tile, left, right, first);
      take_term<1, 2>(tile, left, right, second);
    }
  }
  while (goes_on(first != 0)) take_term<0, 1>(tile, left, right, first);
  while (goes_on(second != 0)) take_term<1, 2>(tile, left, right, second);
}

// Null if the epilogue adds no tensor.
const float* addend_of(const SparseProduct& product) {
  for (const auto [kind, input] : *product.epilogue) {
    if (kind != Epilogue::Kind::kAddTensor) continue;
    return static_cast<const float*>(product.operands[input]);
  }
  return nullptr;
}

template <int kFloats>
HWY_INLINE void prefetch(const float* from) {
  unroll<(kFloats + 15) / 16>([&](int line) { __builtin_prefetch(from + line * 16); });
}

template <int kVectors, bool kCompletes>
void multiply_rows(const SparseProduct& product) {
  const SparseProduct p = product;  // which no store can change
  const int last_lanes = ((p.columns - 1) & (kLanes<float> - 1)) + 1;
  const float* ahead = p.ahead;
  const float* const addend = kCompletes ? addend_of(product) : nullptr;
  float* partial = p.partial_sums;
  for (size_t i = 0; i < p.rows.size(); i += 2, partial += 2 * kVectors * kWidth) {
    for (int line = 0; line < p.lines_ahead; ++line, ahead += 16) __builtin_prefetch(ahead, 0, 2);
    // The partner of a last, odd row has no terms, and is stored first in that row's place.
    const bool has_partner = i + 1 < p.rows.size();
    const Offsets rows[] = {p.rows[has_partner ? i + 1 : i], p.rows[i]};
    const uint64_t masks[] = {has_partner ? p.masks[i + 1] : 0, p.masks[i]};
    const float* const left[] = {p.left + rows[0].left, p.left + rows[1].left};
    const PairPosition position{
        {rows[0].other + p.channel, rows[1].other + p.channel}, p.channel, last_lanes};
    // These arrive while the rows are summed.
    unroll<2>([&](int row) TREADLE_INLINE {
      if (addend != nullptr) prefetch<kVectors * kWidth>(addend + position.rows[row]);
      if (i + 3 < p.rows.size()) prefetch<TermBlock::kMaxTerms>(p.left + p.rows[i + 2 + row].left);
    });
    PairTile<kVectors> tile;
    tile.clear();
    add_terms(tile, left, p.right, masks);
    const auto partial_at = [&](int row, int v) { return partial + (row * kVectors + v) * kWidth; };
    if (p.accumulate) {
      tile.for_each([&](V& sum, int row, int v)
                        TREADLE_INLINE { sum += hn::Load(D(), partial_at(row, v)); });
    }
    if constexpr (kCompletes) {
      tile.apply(*p.epilogue, p.operands, position);
      tile.store(p.sums, position);
    } else {
      tile.for_each([&](V& sum, int row, int v)
                        TREADLE_INLINE { hn::Store(sum, D(), partial_at(row, v)); });
    }
  }
}

template <int... kIndex>
constexpr auto width_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{&multiply_rows < SparseMicrokernels::kMinVectors + kIndex / 2,
                    kIndex % 2 == 1 > ...};
}

void multiply(const SparseProduct& product) {
  constexpr int kLeast = SparseMicrokernels::kMinVectors;
  static constexpr auto kWidths =
      width_table(std::make_integer_sequence<int, 2 * (kMaxVectors - kLeast + 1)>());
  const int64_t vectors = (product.columns - 1) / kWidth + 1;
  kWidths[2 * (vectors - kLeast) + (product.epilogue != nullptr ? 1 : 0)](product);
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
