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

// Each multiply-add loads its own weights, so the wider a tile is, the less its other load counts.
// With more columns than these, too few terms' weights would fit the nearest cache.
constexpr int kMaxVectors = kWidth == 16 ? 8 : 12;

HWY_INLINE uint64_t zero_bits(V values) {
  uint64_t bits = 0;
  hn::StoreMaskBits(D(), hn::Eq(values, hn::Zero(D())), reinterpret_cast<uint8_t*>(&bits));
  return bits;
}

HWY_INLINE uint64_t nonzero_bits(const float* values, int terms) {
  uint64_t zeros = 0;
  if (terms == TermBlock::kMaxTerms) {
    unroll<TermBlock::kMaxTerms / kWidth>([&](int v) TREADLE_INLINE {
      zeros |= zero_bits(hn::LoadU(D(), values + v * kWidth)) << (v * kWidth);
    });
    return ~zeros;
  }
  int64_t i = 0;
  for (; i + kWidth <= terms; i += kWidth) zeros |= zero_bits(hn::LoadU(D(), values + i)) << i;
  if (i < terms) zeros |= zero_bits(load_first(D(), values + i, terms - i)) << i;
  return ~zeros & ~(~uint64_t{0} << terms);
}

int64_t find_nonzeros(const float* left, std::span<const Offsets> rows,
                      std::span<const TermBlock> blocks, uint64_t* masks, int64_t stride) {
  int64_t count = 0;
  for (const Offsets row : rows) {
    uint64_t* mask = masks++;
    for (const auto [offset, terms] : blocks) {
      *mask = nonzero_bits(left + row.left + offset, terms);
      count += std::popcount(*mask);
      mask += stride;
    }
  }
  return count;
}

// Adds the first term of `mask`, and takes it out.
template <int kVectors>
HWY_INLINE void add_term(Tile<float, 1, kVectors>& tile, const float* left, const float* right,
                         uint64_t& mask) {
  const int64_t term = std::countr_zero(mask);
  mask &= mask - 1;
  const V value = hn::Set(D(), left[term]);
  const float* weights = right + term * (kVectors * kWidth);
  asm("" : "+r"(weights));  // Intel's CPUs split a multiply-add whose address has an index
  tile.for_each([&](V& sum, int, int v) TREADLE_INLINE {
    sum = hn::MulAdd(value, hn::Load(D(), weights + v * kWidth), sum);
  });
}

template <int kVectors>
void multiply_rows(const SparseProduct& product) {
  const SparseProduct p = product;  // which no store can change
  const int last_lanes = ((p.columns - 1) & (kLanes<float> - 1)) + 1;
  const float* ahead = p.ahead;
  const uint64_t* masks = p.masks;
  const float* addend = nullptr;
  for (const auto [kind, input] : *p.epilogue) {
    if (kind == Epilogue::Kind::kAddTensor) {
      addend = static_cast<const float*>(p.operands[input]) + p.channel;
    }
  }
  for (const Offsets& row : p.rows) {
    for (int line = 0; line < p.lines_ahead; ++line, ahead += 16) __builtin_prefetch(ahead, 0, 2);
    const float* left = p.left + row.left;
    asm("" : "+r"(left));
    if (addend != nullptr) {  // it arrives while the row is summed
      unroll<(kVectors * kWidth + 15) / 16>(
          [&](int line) { __builtin_prefetch(addend + row.other + 16 * line); });
    }
    uint64_t mask = *masks++;
    Tile<float, 1, kVectors> tile;
    tile.clear();
    if constexpr (kVectors <= 6) {  // too few sums to keep the multipliers busy
      Tile<float, 1, kVectors> second;
      second.clear();
      while (mask != 0) {
        add_term(tile, left, p.right, mask);
        if (mask != 0) add_term(second, left, p.right, mask);
      }
      tile.add(second);
    } else {
      while (__builtin_expect_with_probability(mask != 0, 1, 0.97)) {
        add_term(tile, left, p.right, mask);
      }
    }
    const TilePosition position{row.other + p.channel, 0, p.channel, last_lanes};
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
