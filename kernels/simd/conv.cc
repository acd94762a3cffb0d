#include "kernels/simd/conv.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "graph/base/interval.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/conv.cc"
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

// Each row needs a pointer, and x86 has registers for 8. Beside the sums, a tile holds one row of
// `right` and one value of `left`: 8 x 3 + 4 of 32 vectors, or 6 x 2 + 3 of 16.
constexpr int tile_rows(int vectors) { return kRegisters == 32 || vectors == 1 ? 8 : 6; }
constexpr int kMaxVectors = kRegisters == 32 ? 3 : 2;
static_assert(kMaxVectors * kWidth <= kMaxGridColumns);

// Rows are listed this many at a time, which keeps that bookkeeping out of the tiles' registers.
constexpr int64_t kListedRows = 240;
constexpr int64_t kSpareRows = 3;

constexpr int64_t kTilesAhead = 2;  // for prefetches

constexpr int64_t kLeastLiveRun = 16;  // that repays looking for its zeros

// How a tile goes through its terms.
enum class Walk : uint8_t {
  kRuns,
  kListed,  // each run is a single term, so one loop will do
  kPaired,  // two neighbouring terms at a time, for a single vector of columns
  kLive,    // as kRuns, but only the terms that are not zero in some row
};

// Sums one row of a product term by term, leaving out the gaps.
HWY_NOINLINE void sum_around_gaps(const GridProduct& product, int64_t row, float* sums) {
  const hn::RebindToUnsigned<D> bits;
  const auto gap = hn::Set(bits, std::bit_cast<uint32_t>(kGap));
  for (int64_t column = 0; column < product.columns; column += kWidth) {
    V sum = hn::Zero(D());
    for (const Offsets& start : product.terms.starts) {
      for (int64_t i = 0; i < product.terms.count; ++i) {
        const V left = hn::Set(D(), product.left[row + start.left + i * product.terms.step.left]);
        const V right =
            hn::LoadU(D(), product.right + start.other + i * product.terms.step.other + column);
        const auto is_gap = hn::RebindMask(D(), hn::Eq(hn::BitCast(bits, right), gap));
        sum = hn::IfThenElse(is_gap, sum, hn::MulAdd(left, right, sum));
      }
    }
    hn::StoreU(sum, D(), sums + column);
  }
}

template <Operands kOperands, int kRows, int kVectors>
struct GridTile : Tile<float, kRows, kVectors, ScatteredPosition> {
  using Tile<float, kRows, kVectors, ScatteredPosition>::sums;

  using Starts = std::array<const float*, kRows>;

  // GCC would otherwise keep their differences, and work one of them out again for each term.
  static HWY_INLINE Starts starts_of(const GridProduct& product, const Offsets* rows) {
    Starts left;
    unroll<kRows>([&](int row) TREADLE_INLINE {
      left[row] = product.left + rows[row].left;
      asm("" : "+r"(left[row]));
    });
    return left;
  }

  template <bool kHalved = false>
  HWY_INLINE void add_term(const Starts& left, int64_t at, const float* from) {
    V right[kVectors];
    unroll<kVectors>([&](int v) TREADLE_INLINE { right[v] = hn::LoadU(D(), from + v * kWidth); });
#if HWY_TARGET == HWY_AVX3
    if constexpr (kOperands == Operands::kBFloat16Pairs) {
      return this->for_each([&](V& sum, int row, int v) TREADLE_INLINE {
        sum = add_bfloat16_products(hn::Set(D(), left[row][at]), right[v], sum);
      });
    }
#endif
    unroll<kRows>([&](int row) TREADLE_INLINE {
      this->template add_product<kHalved>(row, left[row][at], right);
    });
  }

  // A tile of few terms is over before its own sums could arrive, so it asks for a later one's.
  static HWY_INLINE void prefetch_later(const GridProduct& product, const Offsets* rows) {
    const int64_t step = product.rows.step.other;
    const float* first = product.sums + rows[0].other + kTilesAhead * kRows * step;
    unroll<kRows>([&](int row) TREADLE_INLINE {
      for (int i = 0; i < kVectors * kWidth; i += 16) __builtin_prefetch(first + row * step + i);
    });
  }

  // `ahead` is the row whose terms are prefetched.
  template <bool kPrefetchTerms, bool kPrefetchRight, bool kHalved = false>
  HWY_INLINE void accumulate(const GridProduct& product, const Offsets* rows, int64_t ahead) {
    const Starts left = starts_of(product, rows);
    const Offsets step = product.terms.step;
    const int64_t reach = (product.terms.count - 1) * step.other;
    Prefetcher later = kPrefetchRight ? *product.later_right : Prefetcher();
    for (const Offsets& start : product.terms.starts) {
      int64_t at = start.left;
      const float* from = product.right + start.other;
      if (!kPrefetchTerms && product.prefetch == Prefetch::kRuns) {
        const int64_t later = at + kTilesAhead * kRows * product.rows.step.left;
        unroll<kRows>([&](int row) TREADLE_INLINE { __builtin_prefetch(left[row] + later); });
      }
      for (const float* last = from + reach;; at += step.left, from += step.other) {
        if (kPrefetchTerms) __builtin_prefetch(product.left + ahead + at);
        if (kPrefetchRight) later.step();
        add_term<kHalved>(left, at, from);
        if (from == last) break;
      }
    }
    if (kPrefetchRight) *product.later_right = later;
  }

  template <bool kHalved>
  HWY_INLINE void accumulate_listed(const GridProduct& product, const Offsets* rows) {
    const auto left = starts_of(product, rows);
    const float* const weights = product.right;
    const Offsets* term = product.terms.starts.data();
    const Offsets* const end = term + product.terms.starts.size();
    do {
      const auto [at, from] = *term;
      add_term<kHalved>(left, at, weights + from);
    } while (__builtin_expect_with_probability(++term != end, 1, 0.97));
  }

  // All the live terms are found first, so that a branch on them that was guessed wrong is soon put
  // right.
  template <bool kHalved>
  HWY_INLINE void accumulate_live(const GridProduct& product, const Offsets* rows) {
    const Starts left = starts_of(product, rows);
    const int64_t count = product.terms.count;
    const int64_t step = product.terms.step.other;
    struct Stretch {
      uint64_t live;
      Offsets start;
    };
    Stretch stretches[kMaxChain / kLeastLiveRun];
    Stretch* end = stretches;
    for (const Offsets& start : product.terms.starts) {
      for (int64_t first = 0; first < count; first += 64) {
        const int64_t at = start.left + first;
        const auto start_of = [&](int row) TREADLE_INLINE { return left[row] + at; };
        *end++ = {live_terms<kRows>(start_of, std::min<int64_t>(64, count - first)),
                  {at, start.other + first * step}};
      }
    }
    for (const Stretch* stretch = stretches; stretch != end; ++stretch) {
      const float* const from = product.right + stretch->start.other;
      for (uint64_t live = stretch->live; __builtin_expect_with_probability(live != 0, 1, 0.97);
           live &= live - 1) {
        const int64_t term = std::countr_zero(live);
        add_term<kHalved>(left, stretch->start.left + term, from + term * step);
      }
    }
  }

  // A single vector needs a load for each multiply-add. But one load can give the even lanes one
  // term and the odd lanes the next. A second sum then takes what each lane's neighbour has missed.
  HWY_INLINE void accumulate_paired(const GridProduct& product, const Offsets* rows) {
    const auto left = starts_of(product, rows);
    const int64_t count = product.terms.count;
    const int64_t step = product.terms.step.other;
    GridTile missed;
    missed.clear();
    for (const Offsets& start : product.terms.starts) {
      const float* from = product.right + start.other;
      int64_t at = start.left;
      for (const int64_t last = at + count - 1;
           __builtin_expect_with_probability(at < last, 1, 0.95); at += 2, from += 2 * step) {
        const V first = in_register(hn::LoadU(D(), from));
        const V second = in_register(hn::LoadU(D(), from + step));
        const V own = hn::OddEven(second, first);
        const V neighbours = hn::Reverse2(D(), hn::OddEven(first, second));
        unroll<kRows>([&](int row) TREADLE_INLINE {
          const V pair = load_pairs(D(), left[row] + at);
          sums[row][0] = hn::MulAdd(pair, own, sums[row][0]);
          missed.sums[row][0] = hn::MulAdd(pair, neighbours, missed.sums[row][0]);
        });
      }
      if (count % 2 == 1) add_term(left, at, from);
    }
    unroll<kRows>([&](int row)
                      TREADLE_INLINE { sums[row][0] += hn::Reverse2(D(), missed.sums[row][0]); });
  }

  // An infinity or NaN on the left leaves no lane of its row finite, so one vector a row tells.
  HWY_INLINE void mend_gaps(const GridProduct& product, const Offsets* rows) {
    V totals[] = {sums[0][0], sums[1][0]};
    unroll<kRows - 2>([&](int row) TREADLE_INLINE { totals[row % 2] += sums[row + 2][0]; });
    if (HWY_LIKELY(hn::AllTrue(D(), hn::IsFinite(totals[0] + totals[1])))) return;
    HWY_ALIGN float exact[kRows][kVectors * kWidth];
    this->for_each([&](V& sum, int row, int vector)
                       TREADLE_INLINE { hn::Store(sum, D(), &exact[row][vector * kWidth]); });
    for (int row = 0; row < kRows; ++row) {
      if (!std::isfinite(exact[row][0])) sum_around_gaps(product, rows[row].left, exact[row]);
    }
    this->for_each([&](V& sum, int row, int vector)
                       TREADLE_INLINE { sum = hn::Load(D(), &exact[row][vector * kWidth]); });
  }
};

template <Operands kOperands, int kRows, int kVectors, Walk kWalk = Walk::kRuns>
HWY_NOINLINE void multiply_tiles(const GridProduct& product, const Offsets* rows, int64_t tiles) {
  const int last_lanes = ((product.columns - 1) & (kLanes<float> - 1)) + 1;
  constexpr bool kMayBeHalved = kMayHalve<float> && kOperands == Operands::kFloat32 && kRows > 2;
  const bool is_halved = kMayBeHalved && gains_from_halving(last_lanes);
  for (; tiles > 0; --tiles, rows += kRows) {
    const ScatteredPosition position{rows, product.channel, last_lanes};
    GridTile<kOperands, kRows, kVectors> tile;
    tile.clear();
    if (product.prefetch_sums) {
      kWalk == Walk::kRuns || kWalk == Walk::kLive ? tile.prefetch(product.sums, position)
                                                   : tile.prefetch_later(product, rows);
    }
    // A tile of one vector has no load to spare.
    constexpr bool kMayPrefetchRight = kVectors > 1 && kRows == tile_rows(kVectors);
    if constexpr (kWalk == Walk::kListed) {
      is_halved ? tile.template accumulate_listed<kMayBeHalved>(product, rows)
                : tile.template accumulate_listed<false>(product, rows);
    } else if constexpr (kWalk == Walk::kLive) {
      is_halved ? tile.template accumulate_live<kMayBeHalved>(product, rows)
                : tile.template accumulate_live<false>(product, rows);
    } else if constexpr (kWalk == Walk::kPaired) {
      tile.accumulate_paired(product, rows);
    } else if (product.prefetch == Prefetch::kTerms) {
      tile.template accumulate<true, kMayPrefetchRight>(
          product, rows, rows[std::min(kTilesAhead, tiles - 1) * kRows].left);
    } else if (kMayPrefetchRight && product.later_right != nullptr) {
      tile.template accumulate<false, kMayPrefetchRight>(product, rows, 0);
    } else if (is_halved) {
      tile.template accumulate<false, false, kMayBeHalved>(product, rows, 0);
    } else {
      tile.template accumulate<false, false>(product, rows, 0);
    }
    if (product.gaps) tile.mend_gaps(product, rows);
    if (product.accumulate) tile.add(product.sums, position);
    tile.apply(*product.epilogue, product.operands, position);
    tile.store(product.sums, position);
  }
}

template <Operands kOperands, int kRows, int kVectors>
void multiply_runs(const GridProduct& product, const Offsets* rows, int64_t tiles) {
  if constexpr (kOperands == Operands::kFloat32 && kRows > 2) {
    if (product.skips_zeros && product.terms.count >= kLeastLiveRun &&
        product.terms.step.left == 1 && product.prefetch == Prefetch::kNothing &&
        product.later_right == nullptr) {
      return multiply_tiles<kOperands, kRows, kVectors, Walk::kLive>(product, rows, tiles);
    }
  }
  multiply_tiles<kOperands, kRows, kVectors>(product, rows, tiles);
}

// The way into a short run takes a good part of its time, which a list of all the terms saves.
template <Operands kOperands, int kVectors>
void multiply_full_tiles(const GridProduct& product, const Offsets* rows, int64_t tiles) {
  constexpr int kRows = tile_rows(kVectors);
  constexpr int64_t kShortRun = 12;
  constexpr int64_t kLeastTiles = 4;  // that repay the list
  const auto [starts, count, step] = product.terms;
  if constexpr (kVectors > 1) {
    if (count <= kShortRun && product.terms.size() > 0 && tiles >= kLeastTiles &&
        product.prefetch == Prefetch::kNothing && product.later_right == nullptr) {
      Offsets terms[kMaxChain];
      Offsets* end = terms;
      for (const Offsets& start : starts) {
        for (int64_t i = 0; i < count; ++i) {
          *end++ = {start.left + i * step.left, start.other + i * step.other};
        }
      }
      GridProduct listed = product;
      listed.terms = {{terms, end}, 1, {}};
      return multiply_tiles<kOperands, kRows, kVectors, Walk::kListed>(listed, rows, tiles);
    }
  }
  if (tiles > 0) multiply_runs<kOperands, kRows, kVectors>(product, rows, tiles);
}

// A tile with rows to spare computes the last one several times, so `rows` needs room for those.
template <Operands kOperands, int kVectors = kMaxVectors>
void multiply_rows(const GridProduct& product, Offsets* rows, int64_t count) {
  if constexpr (kVectors > 1) {
    if (product.columns <= (kVectors - 1) * kWidth) {
      return multiply_rows<kOperands, kVectors - 1>(product, rows, count);
    }
  }
  constexpr int kTileRows = tile_rows(kVectors);
  std::fill_n(rows + count, kSpareRows, rows[count - 1]);
  if constexpr (kVectors == 1 && kRegisters == 16) {
    if (product.terms.step.left == 1 && product.terms.count >= 4 &&
        product.prefetch == Prefetch::kNothing) {
      const int64_t tiles = (count + 1) / 6;
      if (tiles > 0) multiply_tiles<kOperands, 6, 1, Walk::kPaired>(product, rows, tiles);
      if (count <= 6 * tiles) return;
      return multiply_tiles<kOperands, 4, 1, Walk::kPaired>(product, rows + 6 * tiles, 1);
    }
  }
  // Two rows cannot keep the multipliers busy, so a last 10 are 6 and 4.
  int64_t tiles = (count + 1) / kTileRows;
  if (kTileRows == 8 && tiles > 0 && (count - 1) % kTileRows < 2) --tiles;
  multiply_full_tiles<kOperands, kVectors>(product, rows, tiles);
  int64_t done = tiles * kTileRows;
  if (count > done + 4) {
    multiply_runs<kOperands, 6, kVectors>(product, rows + std::exchange(done, done + 6), 1);
  }
  if (count > done + 2) {
    multiply_runs<kOperands, 4, kVectors>(product, rows + done, 1);
  } else if (count > done) {
    multiply_tiles<kOperands, 2, kVectors>(product, rows + done, 1);
  }
}

// A tile of one vector is bound by its loads, and has no address registers for more rows. But three
// rows of a filter's gradient that are neighbours on both sides can share one, and be its vectors.
constexpr int kTriple = 3;

bool has_triples(const GridProduct& product) {
  const auto [starts, count, step] = product.rows;
  return kRegisters == 32 && product.prefetch == Prefetch::kTerms && !product.lanewise &&
         count % kTriple == 0 && step.left == 1 && step.other == kWidth;
}

template <int kRows>
HWY_NOINLINE void multiply_triples(const GridProduct& product, const Offsets* rows) {
  Tile<float, kRows, kTriple, ScatteredPosition> tile;
  tile.clear();
  const Offsets step = product.terms.step;
  Prefetcher later = *product.later_right;
  later.stride = later.stride * kTriple * kRows / tile_rows(1);
  for (const Offsets& start : product.terms.starts) {
    const float* left[kRows];
    unroll<kRows>([&](int row) TREADLE_INLINE { left[row] = product.left + rows[row].left; });
    const float* from = product.right + start.other;
    const float* const last = from + (product.terms.count - 1) * step.other;
    for (int64_t at = start.left;; at += step.left, from += step.other) {
      later.step();
      const V right = hn::LoadU(D(), from);
      tile.for_each([&](V& sum, int row, int i) TREADLE_INLINE {
        sum = hn::MulAdd(hn::Set(D(), left[row][at + i]), right, sum);
      });
      if (from == last) break;
    }
  }
  product.later_right->next = later.next;
  // The lanes past the columns may belong to other weights, and 0 times NaN must not reach them.
  const auto in_use = hn::FirstN(D(), product.columns);
  tile.for_each([&](V& sum, int, int) TREADLE_INLINE { sum = hn::IfThenElseZero(in_use, sum); });
  const ScatteredPosition position{rows, 0, kWidth};
  if (product.accumulate) tile.add(product.sums, position);
  tile.store(product.sums, position);
}

void multiply_in_triples(const GridProduct& product, Offsets* rows, int64_t count) {
  for (; count >= 9; count -= 9, rows += 9) multiply_triples<9>(product, rows);
  for (; count >= 3; count -= 3, rows += 3) multiply_triples<3>(product, rows);
  for (; count >= 1; count -= 1, rows += 1) multiply_triples<1>(product, rows);
}

// The same rows of a tensor, from some column on.
struct ShiftedPosition : ScatteredPosition {
  int64_t column;
};

HWY_INLINE int64_t row_offset(const ShiftedPosition& position, int row) {
  return position.rows[row].other + position.column;
}

// The last vector is partial if `kRagged`.
template <int kRows, int kVectors, bool kRagged>
HWY_INLINE void lanewise_tile(const GridProduct& product, const Offsets* rows, int64_t column) {
  const int last_lanes = kRagged ? static_cast<int>(product.columns - column) : kLanes<float>;
  const auto read = [&](const float* from, int v) TREADLE_INLINE {
    return kRagged ? load_first(D(), from, last_lanes) : hn::LoadU(D(), from + v * kWidth);
  };
  Tile<float, kRows, kVectors, ShiftedPosition> tile;
  tile.clear();
  const Offsets step = product.terms.step;
  const int64_t reach = (product.terms.count - 1) * step.other;
  int64_t apart[kRows];
  unroll<kRows>([&](int row) TREADLE_INLINE { apart[row] = rows[row].left; });
  for (const Offsets& start : product.terms.starts) {
    const float* left = product.left + column + start.left;
    const float* from = product.right + column + start.other;
    for (const float* last = from + reach;; left += step.left, from += step.other) {
      unroll<kVectors>([&](int v) TREADLE_INLINE {
        const V right = read(from, v);
        unroll<kRows>([&](int row) TREADLE_INLINE {
          tile.sums[row][v] = hn::MulAdd(read(left + apart[row], v), right, tile.sums[row][v]);
        });
      });
      if (from == last) break;
    }
  }
  const ShiftedPosition position{{rows, product.channel + column, last_lanes}, column};
  if (product.accumulate) tile.add(product.sums, position);
  tile.apply(*product.epilogue, product.operands, position);
  tile.store(product.sums, position);
}

// Each tile of rows goes through all the columns, so that memory is read in the order it lies in.
template <int kRows>
HWY_NOINLINE void lanewise_tiles(const GridProduct& product, const Offsets* rows, int64_t tiles) {
  constexpr int kVectors = kRegisters * 3 / 4 / kRows / 2 * 2;
  const int64_t columns = product.columns;
  for (; tiles > 0; --tiles, rows += kRows) {
    int64_t column = 0;
    if constexpr (kVectors > 2) {
      for (; column + 4 * kWidth <= columns; column += 4 * kWidth) {
        lanewise_tile<kRows, 4, false>(product, rows, column);
      }
    }
    for (; column + 2 * kWidth <= columns; column += 2 * kWidth) {
      lanewise_tile<kRows, 2, false>(product, rows, column);
    }
    if (column + kWidth <= columns) {
      lanewise_tile<kRows, 1, false>(product, rows, std::exchange(column, column + kWidth));
    }
    if (column < columns) lanewise_tile<kRows, 1, true>(product, rows, column);
  }
}

void multiply_lanewise(const GridProduct& product, Offsets* rows, int64_t count) {
  std::fill_n(rows + count, kSpareRows, rows[count - 1]);
  const int64_t tiles = (count + 2) / 6;
  if (tiles > 0) lanewise_tiles<6>(product, rows, tiles);
  if (count > 6 * tiles) lanewise_tiles<3>(product, rows + 6 * tiles, 1);
}

// The terms come in shares of at most kMaxChain: several whole runs, or a part of one.
template <Operands kOperands>
void multiply_listed(const GridProduct& product, Offsets* rows, int64_t listed) {
  const auto multiply_share = product.lanewise       ? multiply_lanewise
                              : has_triples(product) ? multiply_in_triples
                                                     : multiply_rows<kOperands>;
  if (HWY_LIKELY(product.terms.size() <= kMaxChain)) return multiply_share(product, rows, listed);
  static constexpr Epilogue kNone;
  const auto [starts, count, step] = product.terms;
  const int64_t length = ceil_div(count, ceil_div(count, kMaxChain));
  const int64_t shares = ceil_div(std::ssize(starts), kMaxChain / length);
  GridProduct share = product;
  for (int64_t i = 0; i < shares; ++i) {
    const Interval runs = share_of(std::ssize(starts), i, shares);
    for (int64_t first = 0; first < count; first += length) {
      share.left = product.left + first * step.left;
      share.right = product.right + first * step.other;
      share.terms = {starts.subspan(runs.begin, runs.size()), std::min(length, count - first),
                     step};
      share.epilogue = i + 1 == shares && first + length >= count ? product.epilogue : &kNone;
      multiply_share(share, rows, listed);
      share.accumulate = true;
    }
  }
}

template <Operands kOperands>
void multiply(const GridProduct& product) {
  auto [starts, count, step] = product.rows;
  if (has_triples(product)) {
    count /= kTriple;
    step = {step.left * kTriple, step.other * kTriple};
  }
  Offsets rows[kListedRows + kSpareRows];
  int64_t listed = 0;
  for (Offsets at : starts) {
    for (int64_t i = 0; i < count; ++i, at = {at.left + step.left, at.other + step.other}) {
      rows[listed++] = at;
      if (HWY_UNLIKELY(listed == kListedRows)) {
        multiply_listed<kOperands>(product, rows, std::exchange(listed, 0));
      }
    }
  }
  if (listed > 0) multiply_listed<kOperands>(product, rows, listed);
}

}  // namespace

GridKernel describe_grid_kernel(Operands operands) {
  constexpr auto kOther = HWY_TARGET == HWY_AVX3 ? Operands::kBFloat16Pairs : Operands::kFloat32;
  constexpr std::array kMultiplies{multiply<Operands::kFloat32>, multiply<kOther>};
  return {kMultiplies[operands == Operands::kFloat32 ? 0 : 1], kLanes<float>, kMaxVectors,
          tile_rows(kMaxVectors)};
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

GridKernel grid_kernel(Operands operands) {
  return TREADLE_FOR_ACTIVE_ISA(describe_grid_kernel)(operands);
}

}  // namespace treadle::simd
#endif
