#include "kernels/simd/sparse.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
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

// A `kLocality` of 2 leaves the nearest cache alone.
template <int kCount, int kLocality = 3, class T>
HWY_INLINE void prefetch(const T* from) {
  constexpr int kLine = 64 / sizeof(T);
  unroll<(kCount + kLine - 1) / kLine>(
      [&](int line) { __builtin_prefetch(from + line * kLine, 0, kLocality); });
}

// Rows that span this much of a tensor are seldom in the core's own caches, and the CPU does not
// foresee the short visits that they get. Elsewhere, asking for them early would only take time.
bool lie_far(std::span<const Offsets> rows, int64_t Offsets::* tensor) {
  constexpr int64_t kLeastSpan = 32 << 10;
  return !rows.empty() && rows.back().*tensor - rows.front().*tensor >= kLeastSpan;
}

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
  const bool prefetches = lie_far(rows, &Offsets::left);
  for (size_t first = 0; first < rows.size(); first += kAtOnce) {
    const auto some = rows.subspan(first, std::min(kAtOnce, rows.size() - first));
    uint64_t* mask = masks + first;
    for (const auto [offset, terms] : blocks) {
      if (prefetches && first + 2 * kAtOnce <= rows.size()) {
        for (const Offsets later : rows.subspan(first + kAtOnce, kAtOnce)) {
          prefetch<TermBlock::kMaxTerms, 2>(left + offset + later.left);
        }
      }
      kMasks[(terms - 1) / kWidth](left + offset, some, terms, mask);
      mask += stride;
    }
  }
}

void map_nonzeros(const float* values, int64_t count, uint64_t* bits) {
  constexpr int kWord = TermBlock::kMaxTerms;
  const Offsets start{};
  for (; count >= kWord; count -= kWord, values += kWord) {
    mask_rows<kWord / kWidth>(values, {&start, 1}, kWord, bits++);
  }
  const TermBlock rest{0, static_cast<int>(count)};
  if (count > 0) find_nonzeros(values, {&start, 1}, {&rest, 1}, bits, 0);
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

// How weights are stored, and how the first terms of a mask are added to the rows from kBegin up to
// kEnd, which share each weight. Their bits are then cleared.
struct Float32Terms {
  using Value = float;

  static constexpr int kAtOnce = 1;
  static constexpr int kBusySums = 8;  // two multipliers with a latency of 4
  static constexpr std::nullptr_t round_source = nullptr;

  static void pack(const float* from, int64_t row_stride, int64_t rows, int64_t columns,
                   float* to) {
    for (; rows > 0; --rows, from += row_stride) {
      int64_t column = 0;
      for (; column + kWidth <= columns; column += kWidth, to += kWidth) {
        hn::Store(hn::LoadU(D(), from + column), D(), to);
      }
      if (column == columns) continue;
      hn::Store(load_first(D(), from + column, columns - column), D(), to);
      to += kWidth;
    }
  }

  template <int kBegin, int kEnd, int kVectors>
  static HWY_INLINE void take(PairTile<kVectors>& tile, const float* const* left,
                              const float* right, uint64_t& mask) {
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
};

#if HWY_TARGET == HWY_AVX3
// One instruction adds two terms, but which two depends on the zeros. So their weights are
// interleaved as they are used, by the pipes that do not multiply. A vector of weights serves two
// of sums, whose columns alternate in fours, as interleaving takes them.
struct BFloat16Terms {
  using Value = uint16_t;

  static constexpr int kAtOnce = 2;
  static constexpr int kBusySums = 12;

  using Halves = hn::ScalableTag<uint16_t>;

  static void round_source(const float* values, int64_t count, uint64_t* bits, uint16_t* rounded) {
    constexpr int64_t kWord = TermBlock::kMaxTerms;
    const auto round_word = [&](const auto& at) TREADLE_INLINE {
      uint64_t zeros = 0;
      unroll<2>([&](int half) TREADLE_INLINE {
        const int64_t first = half * (kWord / 2);
        const V lower = at(first);
        const V upper = at(first + kWidth);
        zeros |= (zero_bits(lower) | zero_bits(upper) << kWidth) << first;
        hn::StoreU(hn::BitCast(Halves(), round_to_bfloat16(lower, upper)), Halves(),
                   rounded + first);
      });
      *bits++ = ~zeros;
    };
    for (; count >= kWord; count -= kWord, values += kWord, rounded += kWord) {
      round_word([&](int64_t i) TREADLE_INLINE { return hn::LoadU(D(), values + i); });
    }
    if (count == 0) return;
    round_word([&](int64_t i) TREADLE_INLINE {
      return load_first(D(), values + i, std::clamp<int64_t>(count - i, 0, kWidth));
    });
  }

  // Two values in every lane. Loading them takes no turn in a pipe, as loading only one would.
  static HWY_INLINE hn::Vec<Halves> neighbours(const uint16_t* from) {
    uint32_t both = 0;
    std::memcpy(&both, from, sizeof(both));
    return hn::BitCast(Halves(), hn::Set(hn::RebindToUnsigned<D>(), both));
  }

  static void pack(const float* from, int64_t row_stride, int64_t rows, int64_t columns,
                   float* to) {
    const hn::ScalableTag<uint64_t> fours;
    constexpr int64_t kOrder[] = {0, 4, 1, 5, 2, 6, 3, 7};
    const auto order = hn::SetTableIndices(fours, kOrder);
    for (; rows > 0; --rows, from += row_stride) {
      const auto at = [&](int64_t column) TREADLE_INLINE {
        return load_first(D(), from + column, std::clamp<int64_t>(columns - column, 0, kWidth));
      };
      for (int64_t column = 0; column < columns; column += 2 * kWidth, to += kWidth) {
        const auto both = hn::BitCast(fours, round_to_bfloat16(at(column), at(column + kWidth)));
        hn::Store(hn::BitCast(D(), hn::TableLookupLanes(both, order)), D(), to);
      }
    }
  }

  template <int kBegin, int kEnd, int kVectors>
  static HWY_INLINE void take(PairTile<kVectors>& tile, const uint16_t* const* left,
                              const float* right, uint64_t& mask) {
    constexpr int kLoads = (kVectors + 1) / 2;
    HWY_ALIGN static constexpr float kZeros[kLoads * kWidth] = {};
    const int64_t first = std::countr_zero(mask);
    mask &= mask - 1;
    const int64_t second = std::countr_zero(mask);
    // A row's last, odd term is paired with zeros. A branch on that would often be guessed wrong.
    const auto or_zeros = [&](auto* from) TREADLE_INLINE {
      if constexpr (kEnd - kBegin == 1) {
        asm("test %1, %1; cmovz %2, %0" : "+r"(from) : "r"(mask), "r"(kZeros) : "cc");
      }
      return from;
    };
    const float* weights[] = {right + first * (kLoads * kWidth),
                              or_zeros(right + second * (kLoads * kWidth))};
    V values[kEnd - kBegin];
    unroll<kEnd - kBegin>([&](int i) TREADLE_INLINE {
      const uint16_t* row = left[kBegin + i];
      values[i] = hn::BitCast(
          D(), hn::OddEven(neighbours(or_zeros(row + second - 1)), neighbours(row + first)));
    });
    mask &= mask - 1;
    unroll<kLoads>([&](int load) TREADLE_INLINE {
      const auto at = [&](int term) TREADLE_INLINE {
        return hn::BitCast(Halves(), in_register(hn::Load(D(), weights[term] + load * kWidth)));
      };
      const auto add = [&](int v, hn::Vec<Halves> pairs) TREADLE_INLINE {
        unroll<kEnd - kBegin>([&](int i) TREADLE_INLINE {
          V& sum = tile.sums[kBegin + i][v];
          sum = add_bfloat16_products(values[i], hn::BitCast(D(), pairs), sum);
        });
      };
      const auto even = at(0);
      const auto odd = at(1);
      add(2 * load, hn::InterleaveLower(Halves(), even, odd));
      if (2 * load + 1 < kVectors) add(2 * load + 1, hn::InterleaveUpper(Halves(), even, odd));
    });
  }
};
#endif

// Rows with too few sums to keep the multipliers busy take their own terms in turn, for as long as
// both have some.
template <class Terms, int kVectors>
HWY_INLINE void add_terms(PairTile<kVectors>& tile, const typename Terms::Value* const* left,
                          const float* right, const uint64_t* masks) {
  const auto goes_on = [](bool more) { return __builtin_expect_with_probability(more, 1, 0.95); };
  uint64_t both = masks[0] & masks[1];
  // If they share an odd number of terms, each row takes the first by itself.
  if constexpr (Terms::kAtOnce == 2) both &= both - std::popcount(both) % 2;
  uint64_t first = masks[0] ^ both;
  uint64_t second = masks[1] ^ both;
  while (goes_on(both != 0)) Terms::template take<0, 2>(tile, left, right, both);
  if constexpr (kVectors < Terms::kBusySums) {
    for (int terms = std::min(std::popcount(first), std::popcount(second)); goes_on(terms > 0);
         terms -= Terms::kAtOnce) {
      Terms::template take<0, 1>(tile, left, right, first);
      Terms::template take<1, 2>(tile, left, right, second);
    }
  }
  while (goes_on(first != 0)) Terms::template take<0, 1>(tile, left, right, first);
  while (goes_on(second != 0)) Terms::template take<1, 2>(tile, left, right, second);
}

// Null if the epilogue adds no tensor.
const float* addend_of(const SparseProduct& product) {
  for (const auto [kind, input] : *product.epilogue) {
    if (kind != Epilogue::Kind::kAddTensor) continue;
    return static_cast<const float*>(product.operands[input]);
  }
  return nullptr;
}

template <class Terms, int kVectors, bool kCompletes>
void multiply_rows(const SparseProduct& product) {
  const SparseProduct p = product;  // which no store can change
  const int last_lanes = ((p.columns - 1) & (kLanes<float> - 1)) + 1;
  const float* ahead = p.ahead;
  const float* const addend = kCompletes ? addend_of(product) : nullptr;
  const bool is_far = kCompletes && lie_far(p.rows, &Offsets::other);
  const size_t rows_ahead = is_far ? 4 : 0;
  using Value = typename Terms::Value;
  const auto* const source = static_cast<const Value*>(p.left);
  float* partial = p.partial_sums;
  for (size_t i = 0; i < p.rows.size(); i += 2, partial += 2 * kVectors * kWidth) {
    for (int line = 0; line < p.lines_ahead; ++line, ahead += 16) __builtin_prefetch(ahead, 0, 2);
    // The partner of a last, odd row has no terms, and is stored first in that row's place.
    const bool has_partner = i + 1 < p.rows.size();
    const Offsets rows[] = {p.rows[has_partner ? i + 1 : i], p.rows[i]};
    const uint64_t masks[] = {has_partner ? p.masks[i + 1] : 0, p.masks[i]};
    const Value* const left[] = {source + rows[0].left, source + rows[1].left};
    const PairPosition position{
        {rows[0].other + p.channel, rows[1].other + p.channel}, p.channel, last_lanes};
    // These arrive while rows are summed.
    unroll<2>([&](int row) TREADLE_INLINE {
      if (is_far) prefetch<kVectors * kWidth>(p.sums + position.rows[row]);
      if (addend != nullptr && i + rows_ahead + 1 < p.rows.size()) {
        prefetch<kVectors * kWidth>(addend + p.rows[i + rows_ahead + row].other + p.channel);
      }
      if (i + 3 < p.rows.size()) prefetch<TermBlock::kMaxTerms>(source + p.rows[i + 2 + row].left);
    });
    PairTile<kVectors> tile;
    tile.clear();
    add_terms<Terms>(tile, left, p.right, masks);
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

template <class Terms, int... kIndex>
constexpr auto width_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{&multiply_rows < Terms, SparseMicrokernels::kMinVectors + kIndex / 2,
                    kIndex % 2 == 1 > ...};
}

template <class Terms>
void multiply(const SparseProduct& product) {
  constexpr int kLeast = SparseMicrokernels::kMinVectors;
  static constexpr auto kWidths =
      width_table<Terms>(std::make_integer_sequence<int, 2 * (kMaxVectors - kLeast + 1)>());
  const int64_t vectors = (product.columns - 1) / kWidth + 1;
  kWidths[2 * (vectors - kLeast) + (product.epilogue != nullptr ? 1 : 0)](product);
}

template <class Terms>
constexpr SparseMicrokernels kMicrokernels{find_nonzeros, map_nonzeros,    Terms::round_source,
                                           Terms::pack,   multiply<Terms>, kLanes<float>,
                                           kMaxVectors,   Terms::kAtOnce};

}  // namespace

SparseMicrokernels describe_sparse([[maybe_unused]] Operands operands) {
#if HWY_TARGET == HWY_AVX3
  if (operands == Operands::kBFloat16Pairs) return kMicrokernels<BFloat16Terms>;
#endif
  return kMicrokernels<Float32Terms>;
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

SparseMicrokernels sparse_microkernels(Operands operands) {
  return TREADLE_FOR_ACTIVE_ISA(describe_sparse)(operands);
}

}  // namespace treadle::simd
#endif
