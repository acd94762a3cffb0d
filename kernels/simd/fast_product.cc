#include "kernels/simd/fast_product.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "graph/base/interval.h"
#include "kernels/simd/prefetcher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/fast_product.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/tile-inl.h"
#include "kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kLanes<float>;
constexpr int64_t kColumns = kRegisters / 8 * kWidth;  // of a panel

// Half of the registers hold sums, and the others the operands and the factors of a pair.
constexpr int kRows = kRegisters / 4;
constexpr int kVectors = 2;

// One operand stays in the first-level cache while the other passes. AVX-512's panels are too large
// for it, so there it is one group of rows. AVX2's fit, and a band of groups passes each.
constexpr bool kPanelStays = HWY_TARGET == HWY_AVX2;
constexpr int64_t kBandRows = kPanelStays ? 8 * kWidth : kWidth;
constexpr int kPrefetchesPerRound = kPanelStays ? 1 : 2;

// A round is a pair of terms, some single ones, and both again. The second pair's cross terms get
// the other sign, so that they cancel the first's even where all values are positive. AVX2's small
// tile is bound by its loads rather than its multiplications, and is faster with fewer pairs.
constexpr int kSingles = HWY_TARGET == HWY_AVX3 ? 1 : 2;
constexpr int kHalfRound = 2 + kSingles;
constexpr int kRound = 2 * kHalfRound;

// The error bound allows for about this many additions to one sum.
constexpr int64_t kMostAdditions = 192;
constexpr int64_t kMaxDepth = kMostAdditions / (1 + kSingles) * kHalfRound;
static_assert(kMaxDepth <= kMaxChain);  // for the usual tiles that stand in

// The floor clips each operand at this share of its root mean square.
constexpr float kClip = 0.7F;

// The share of the tolerance that is left when the true terms have had theirs, in roundoffs.
constexpr float kAllowed = 0.6F * kTolerance / kUnitRoundoff;

// Within these, no square overflows, and nothing that underflows could count.
constexpr float kLeastScale = 0x1p-30F;
constexpr float kMostScale = 0x1p30F;

HWY_INLINE V all(float value) { return hn::Set(D(), value); }

struct alignas(64) PanelProfile {
  // A sum starts at `first`, and ends with `last` too much. The two differ by the cross terms.
  std::array<float, kColumns> first;
  std::array<float, kColumns> last;

  float scale;  // the root mean square that rows are brought to; the same for all of a block
  // A row passes if its clipped sum is above least_sum + sum_per_error * its own error.
  float least_sum;
  float sum_per_error;
};

// What follows is the same for both operands. Each lane is a row of the left one or a column of the
// right one, and its terms are `stride` apart.

HWY_INLINE V sum_squares(const float* terms, int64_t stride, int64_t depth) {
  V sums[4] = {all(0), all(0), all(0), all(0)};
  const auto add = [&](int64_t k, V& sum) TREADLE_INLINE {
    const V term = hn::Load(D(), terms + k * stride);
    sum = hn::MulAdd(term, term, sum);
  };
  int64_t k = 0;
  for (; k + 4 <= depth; k += 4) unroll<4>([&](int i) TREADLE_INLINE { add(k + i, sums[i]); });
  for (; k < depth; ++k) add(k, sums[0]);
  return sums[0] + sums[1] + (sums[2] + sums[3]);
}

// A tile rounds its sums with the cross terms so far in them. It starts them at minus the mean of
// those, which keeps them small.
struct Measures {
  V first;
  V last;  // that start and all the cross terms
  V clipped_sum;
  V error;  // the most that the cross terms can cause, in roundoffs
};

// Calls take(k) once for each term.
template <class Take, class Clip>
HWY_INLINE Measures measure(int64_t depth, V squares, const Take& take, const Clip& clip) {
  V clipped = all(0);
  V cross = all(0);
  V lost = all(0);  // by rounding `cross`
  V partials = all(0);
  V partial_squares = all(0);
  int64_t k = 0;
  for (; k + kRound <= depth; k += kRound) {
    V x[kRound];
    unroll<kRound>([&](int i) TREADLE_INLINE { x[i] = take(k + i); });
    const V* const y = x + kHalfRound;
    V halves[] = {clip(x[0]), clip(y[0])};
    unroll<kHalfRound - 1>([&](int i) TREADLE_INLINE {
      halves[0] += clip(x[i + 1]);
      halves[1] += clip(y[i + 1]);
    });
    clipped += halves[0] + halves[1];
    const V between = hn::MulAdd(x[0], x[1], cross);
    const V after = hn::NegMulAdd(y[0], y[1], between);
    lost += hn::MulAdd(x[0], x[1], cross - between) + hn::NegMulAdd(y[0], y[1], between - after);
    partials += between + after;
    partial_squares += hn::MulAdd(between, between, after * after);
    cross = after;
  }
  const V pairs = all(static_cast<float>(k) / kHalfRound);
  for (; k < depth; ++k) clipped += clip(take(k));

  const V first = hn::Neg(partials / pairs);
  const V last = cross + first + lost;
  // At least the summed magnitudes of what the tile holds, by Cauchy's inequality. The extra is
  // more than rounding can take from this difference.
  const V held =
      hn::Sqrt(hn::NegMulAdd(partials, partials, partial_squares * pairs * all(1.0001F)));
  // A tile rounds each of those for the pair and for each single term. Rounding the factors of a
  // pair, and finding what is lost, costs at most three times its cross term, which is at most half
  // the sum of two squares.
  // `last` is rounded with each term after the last round, and three more times.
  static_assert(kRound - 1 + 3 <= 10);
  const V ends = hn::MulAdd(hn::Abs(last), all(10), hn::Abs(first));
  return {first, last, clipped,
          hn::MulAdd(squares, all(1.5F), hn::MulAdd(held, all(1 + kSingles), ends))};
}

float find_scale(FunctionRef<float(int64_t, int64_t)> b, int64_t depth, int64_t columns) {
  constexpr int64_t kStep = 61;  // a prime, to meet many columns
  float squares = 0;
  for (int64_t k = 0, column = 0; k < depth; ++k, column = (column + kStep) % columns) {
    const float x = b(k, column);
    squares += x * x;
  }
  return std::sqrt(squares / static_cast<float>(depth));
}

// For x in [0, c] and y in [0, t], x * y >= t * x - c * (t - y). So the magnitudes of the terms sum
// to at least t * (the row's clipped sum - c * (depth - the column's clipped sum / t)).
void profile(const float* panel, int64_t depth, float scale, void* to) {
  auto& profile = *static_cast<PanelProfile*>(to);
  constexpr float kNever = std::numeric_limits<float>::infinity();
  const V terms = all(static_cast<float>(depth));
  V least_sum = all(depth >= kRound && scale > kLeastScale && scale < kMostScale ? 0 : kNever);
  V sum_per_error = all(0);
  for (int64_t column = 0; column < kColumns; column += kWidth) {
    const V squares = sum_squares(panel + column, kColumns, depth);
    const V level = hn::Sqrt(squares / terms) * all(kClip);
    // A multiple of 1/256 counts as 0, so that a sum of integers never passes, and stays exact.
    const auto clip = [&](V x) TREADLE_INLINE {
      const V shifted = x * all(256);
      return hn::IfThenZeroElse(shifted == hn::Floor(shifted), hn::Min(hn::Abs(x), level));
    };
    const auto take = [&](int64_t k)
                          TREADLE_INLINE { return hn::Load(D(), panel + k * kColumns + column); };
    const auto [first, last, clipped_sum, error] = measure(depth, squares, take, clip);
    hn::Store(first, D(), &profile.first[column]);
    hn::Store(last, D(), &profile.last[column]);
    const V per_error = all(1 / kAllowed) / level;
    const V sum = hn::MulAdd(error, per_error, (terms - clipped_sum / level) * all(kClip * scale));
    least_sum = hn::Max(least_sum, hn::IfThenElse(hn::IsFinite(sum), sum, all(kNever)));
    sum_per_error = hn::Max(sum_per_error, per_error);
  }
  profile.scale = scale;
  profile.least_sum = hn::GetLane(hn::MaxOfLanes(D(), least_sum));
  profile.sum_per_error = hn::GetLane(hn::MaxOfLanes(D(), sum_per_error));
}

// The rows of one or two tiles, brought to the scale of the right operand.
struct alignas(64) RowGroup {
  // A group of one tile has it twice.
  HWY_INLINE void fill(const float* a, int64_t row_stride, int64_t rows, int64_t depth,
                       float scale) {
    constexpr int64_t kSquare = kSide<float>;
    constexpr int64_t kAtOnce = 2 * kSquare;  // rows
    const int64_t row_bytes = row_stride * int64_t{sizeof(float)};
    const auto transpose = [&](auto d, int64_t row, int64_t lane) TREADLE_INLINE {
      for (int64_t next = 0; next < depth; next += kSquare) {
        const int64_t k = std::min(next, depth - kSquare);
        transpose_squares(d, reinterpret_cast<const uint8_t*>(a + row * row_stride + k), row_bytes,
                          reinterpret_cast<uint8_t*>(&terms[k][lane]), sizeof(terms[0]));
      }
    };
    if (kAtOnce > kRows && rows == kWidth) {
      transpose(hn::CappedTag<float, kAtOnce>(), 0, 0);
    } else {
      for (int64_t tile = 0; tile < 2; ++tile) {
        transpose(hn::CappedTag<float, kRows>(), tile * (rows - kRows), tile * kRows);
      }
    }
    const V count = all(static_cast<float>(depth));
    const V size = hn::Sqrt(sum_squares(terms[0], kWidth, depth) / count);
    const V factor = all(scale) / size;
    const auto take = [&](int64_t k) TREADLE_INLINE {
      const V term = hn::Load(D(), terms[k]) * factor;
      hn::Store(term, D(), terms[k]);
      return term;
    };
    const auto clip = [&](V x) TREADLE_INLINE { return hn::Min(hn::Abs(x), all(kClip * scale)); };
    measures = measure(depth, count * all(scale * scale), take, clip);
    hn::Store(measures.first, D(), first);
    hn::Store(measures.last, D(), last);
    const auto in_range = hn::And(size > all(kLeastScale), size < all(kMostScale));
    measures.clipped_sum = hn::IfThenElseZero(in_range, measures.clipped_sum);
    hn::Store(all(1) / factor, D(), unscale);
  }

  // A bit for each row.
  HWY_INLINE uint64_t failures(const PanelProfile& panel) const {
    const V need = hn::MulAdd(measures.error, all(panel.sum_per_error), all(panel.least_sum));
    uint64_t bits = 0;
    hn::StoreMaskBits(D(), hn::Not(measures.clipped_sum > need), reinterpret_cast<uint8_t*>(&bits));
    return bits;
  }

  HWY_ALIGN float terms[kMaxDepth][kWidth];
  HWY_ALIGN float first[kWidth];
  HWY_ALIGN float last[kWidth];
  HWY_ALIGN float unscale[kWidth];
  Measures measures;
};

// Left to itself, GCC puts the result in the register of a factor, and then has to copy it back.
template <bool kAdd>
HWY_INLINE void accumulate(V x, V y, V& sum) {
  if constexpr (kAdd) {
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(y.raw));
  } else {
    asm volatile("vfnmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(y.raw));
  }
}

// A value of the left operand, in all lanes of a register.
struct HeldValue {
  HWY_INLINE explicit HeldValue(const float* from) : value(in_register(all(*from))) {}

  HWY_INLINE V added_to(V x) const { return x + value; }
  HWY_INLINE V taken_from(V x) const { return x - value; }
  HWY_INLINE void add_product(V x, V& sum) const { accumulate<true>(value, x, sum); }

  V value;
};

#if HWY_TARGET == HWY_AVX3
// The same value, read again by each instruction, which spares Zen 4's pipes the broadcasts. Zen 5
// computes twice as fast, and has no loads to spare for this. GCC would load it once.
struct EmbeddedValue {
  HWY_INLINE V added_to(V x) const {
    V sum;
    asm volatile("vaddps %2%{1to16%}, %1, %0" : "=v"(sum.raw) : "v"(x.raw), "m"(*value));
    return sum;
  }
  HWY_INLINE V taken_from(V x) const {
    V difference;
    asm volatile("vsubps %2%{1to16%}, %1, %0" : "=v"(difference.raw) : "v"(x.raw), "m"(*value));
    return difference;
  }
  HWY_INLINE void add_product(V x, V& sum) const {
    asm volatile("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "m"(*value));
  }

  const float* value;
};
#else
using EmbeddedValue = HeldValue;
#endif

// A TilePosition whose vectors are known to be whole, so that no load needs a mask.
struct WholePosition {
  int64_t offset;
  int64_t row_stride;
  int64_t channel;
  static constexpr int last_lanes = kWidth;  // NOLINT(readability-identifier-naming)
};

HWY_INLINE int64_t row_offset(const WholePosition& position, int row) {
  return position.offset + row * position.row_stride;
}

template <class Value>
struct FastTile : Tile<float, kRows, kVectors, WholePosition> {
  template <bool kCrossTermsAdd>
  HWY_INLINE void add_pair(const float* a, const float* b) {
    V first[kVectors];
    V second[kVectors];
    unroll<kVectors>([&](int v) TREADLE_INLINE {
      first[v] = in_register(hn::Load(D(), b + v * kWidth));
      second[v] = in_register(hn::Load(D(), b + kColumns + v * kWidth));
    });
    unroll<kRows>([&](int row) TREADLE_INLINE {
      const Value a0{a + row};
      const Value a1{a + kWidth + row};
      unroll<kVectors>([&](int v) TREADLE_INLINE {
        accumulate<kCrossTermsAdd>(
            kCrossTermsAdd ? a0.added_to(second[v]) : a0.taken_from(second[v]),
            kCrossTermsAdd ? a1.added_to(first[v]) : a1.taken_from(first[v]), sums[row][v]);
      });
    });
  }

  HWY_INLINE void add_single(const float* a, const float* b) {
    V right[kVectors];
    unroll<kVectors>([&](int v)
                         TREADLE_INLINE { right[v] = in_register(hn::Load(D(), b + v * kWidth)); });
    unroll<kRows>([&](int row) TREADLE_INLINE {
      const Value left{a + row};
      unroll<kVectors>([&](int v) TREADLE_INLINE { left.add_product(right[v], sums[row][v]); });
    });
  }

  template <bool kCrossTermsAdd>
  HWY_INLINE void add_half_round(const float* a, const float* b) {
    add_pair<kCrossTermsAdd>(a, b);
    unroll<kSingles>(
        [&](int i) TREADLE_INLINE { add_single(a + (2 + i) * kWidth, b + (2 + i) * kColumns); });
  }
};

// The tile that begins at `lane` of the group, and at `column` of a panel.
template <class Value>
HWY_INLINE void multiply_tile(const MatmulBlock& block, const RowGroup& group, int64_t lane,
                              const float* panel, const PanelProfile& profile, int64_t column,
                              const WholePosition& position, float* output, void* const* inputs,
                              Prefetcher& ahead) {
  const float* a = &group.terms[0][lane];
  const float* b = panel + column;
  FastTile<Value> tile;
  tile.prefetch(output, position);
  tile.for_each([&](V& sum, int row, int v) TREADLE_INLINE {
    sum = hn::Load(D(), &profile.first[column + v * kWidth]) + all(group.first[lane + row]);
  });
  int64_t left = block.depth;
  for (; __builtin_expect_with_probability(left >= kRound, 1, 0.99);
       left -= kRound, a += kRound * kWidth, b += kRound * kColumns) {
    ahead.step();
    tile.template add_half_round<true>(a, b);
    if constexpr (kPrefetchesPerRound == 2) ahead.step();
    tile.template add_half_round<false>(a + kHalfRound * kWidth, b + kHalfRound * kColumns);
  }
  for (; left > 0; --left, a += kWidth, b += kColumns) tile.add_single(a, b);
  tile.for_each([&](V& sum, int row, int v) TREADLE_INLINE {
    sum = (sum - hn::Load(D(), &profile.last[column + v * kWidth]) - all(group.last[lane + row])) *
          all(group.unscale[lane + row]);
  });
  if (block.accumulate) tile.add(output, position);
  if (block.epilogue != nullptr) tile.apply(*block.epilogue, inputs, position);
  tile.store(output, position);
}

// Some rows of a band that begins at the block's row `first`, which have passed the guard.
template <class Value>
HWY_NOINLINE void multiply_tiles(const MatmulBlock& block, const RowGroup* groups, int64_t first,
                                 Interval rows, int64_t panel, const PanelProfile& profile,
                                 float* output, void* const* inputs, Prefetcher& weights) {
  Prefetcher ahead = weights;
  const float* b = static_cast<const float*>(block.b.data) + panel * block.b.panel_stride;
  for (int64_t column = 0; column < kColumns; column += kVectors * kWidth) {
    const int64_t at = panel * kColumns + column;
    for (int64_t row = rows.begin; row < rows.end; row += kRows) {
      const WholePosition position{block.offset + (first + row) * block.row_stride + at,
                                   block.row_stride, block.channel + at};
      multiply_tile<Value>(block, groups[row / kWidth], row % kWidth, b, profile, column, position,
                           output, inputs, ahead);
    }
  }
  weights = ahead;
}

template <class Value>
void multiply(const MatmulBlock& block, const void* panel_profiles, const MatmulMicrokernels& usual,
              const float* a, float* output, void* const* inputs, void* scratch) {
  const auto* profiles = static_cast<const PanelProfile*>(panel_profiles);
  const int64_t panels = block.columns / kColumns;
  const auto panel_at = [&](int64_t panel) {
    return static_cast<const float*>(block.b.data) + panel * block.b.panel_stride;
  };
  const auto multiply_as_usual = [&](Interval rows, Interval some_panels, int64_t bytes_ahead) {
    if (rows.size() == 0) return;
    MatmulBlock part = block;
    part.rows = rows.size();
    part.columns = some_panels.size() * kColumns;
    part.b.data = panel_at(some_panels.begin);
    part.offset += rows.begin * block.row_stride + some_panels.begin * kColumns;
    part.channel += some_panels.begin * kColumns;
    part.bytes_ahead = bytes_ahead;
    usual.multiply(part, a + rows.begin * block.a_row_stride, output, inputs);
  };
  // Two rows that the usual tiles leave over may be summed in another order, but four are not.
  const auto replace_tiles = [&](Interval rows, Interval some_panels, int64_t bytes_ahead) {
    const int64_t cut = rows.end - (rows.size() % MatmulMicrokernels::kTileRows == 2 ? 4 : 0);
    multiply_as_usual({rows.begin, cut}, some_panels, bytes_ahead);
    multiply_as_usual({cut, rows.end}, some_panels, 0);
  };

  // No row's clipped sum is larger than this.
  const float most_sum = kClip * profiles[0].scale * static_cast<float>(block.depth);
  const int64_t tiled_rows = block.rows - block.rows % kRows;
  const auto may_pass = [&](const PanelProfile& panel) { return panel.least_sum < most_sum; };
  // The rows that fill no tile take one panel at a time, which is then still in the cache.
  const auto finish_panel = [&](int64_t panel) {
    multiply_as_usual({tiled_rows, block.rows}, {panel, panel + 1}, 0);
  };
  if (tiled_rows == 0 || std::none_of(profiles, profiles + panels, may_pass)) {
    replace_tiles({0, tiled_rows}, {0, panels}, block.bytes_ahead);
    for (int64_t panel = 0; panel < panels; ++panel) finish_panel(panel);
    return;
  }

  // Spreads some weights over the time that this many rows and panels take.
  const auto prefetcher = [&](const void* weights, int64_t bytes, int64_t rows, int64_t count) {
    const int64_t tiles = rows / kRows * count * (kColumns / (kVectors * kWidth));
    const int64_t steps = tiles * (block.depth / kRound) * kPrefetchesPerRound;
    return Prefetcher{static_cast<const char*>(weights), ceil_div(bytes, steps)};
  };
  Prefetcher ahead = prefetcher(block.bytes_ahead > 0 ? block.ahead : block.b.data,
                                block.bytes_ahead, tiled_rows, panels);
  auto* const groups = static_cast<RowGroup*>(scratch);
  const int64_t band = round_up(ceil_div(tiled_rows, ceil_div(tiled_rows, kBandRows)), kWidth);
  for (int64_t first = 0; first < tiled_rows; first += band) {
    const int64_t rows = std::min(band, tiled_rows - first);
    for (int64_t row = 0; row < rows; row += kWidth) {
      groups[row / kWidth].fill(a + (first + row) * block.a_row_stride, block.a_row_stride,
                                std::min(kWidth, rows - row), block.depth, profiles[0].scale);
    }
    for (int64_t panel = 0; panel < panels; ++panel) {
      uint64_t failed = 0;  // a bit for each row
      for (int64_t row = 0; row < rows; row += kWidth) {
        failed |= groups[row / kWidth].failures(profiles[panel]) << row;
      }
      const auto passes = [&](int64_t row) { return (failed >> row) % (1U << kRows) == 0; };
      if constexpr (kPanelStays) {
        const int64_t bytes = block.depth * kColumns * int64_t{sizeof(float)};
        ahead = prefetcher(panel_at((panel + 1) % panels), bytes, rows, 1);
      }
      for (int64_t row = 0; row < rows;) {
        const int64_t begin = row;
        while (row < rows && passes(row) == passes(begin)) row += kRows;
        if (passes(begin)) {
          multiply_tiles<Value>(block, groups, first, {begin, row}, panel, profiles[panel], output,
                                inputs, ahead);
        } else {
          replace_tiles({first + begin, first + row}, {panel, panel + 1}, 0);
        }
      }
      if (first + rows == tiled_rows) finish_panel(panel);
    }
  }
}

// AVX2's tile gains less, so it takes larger products to repay preparing their rows. A close call
// goes to the usual tile, which is faster while another thread shares the core.
template <class Value>
constexpr FastProduct kFastProduct{.least_depth = kPanelStays ? 160 : 48,
                                   .least_columns = kPanelStays ? 192 : 128,
                                   .max_depth = kMaxDepth,
                                   .row_multiple = kPanelStays ? kWidth : 2 * kWidth,
                                   .piece_rows = kPanelStays ? kBandRows : 2 * kWidth,
                                   .streamed_panels = kPanelStays ? 64 : 0,
                                   .profile_bytes = sizeof(PanelProfile),
                                   .scratch_bytes = kBandRows / kWidth * sizeof(RowGroup),
                                   .find_scale = find_scale,
                                   .profile = profile,
                                   .multiply = multiply<Value>};

}  // namespace

const FastProduct* find_fast_product(bool embeds) {
  return embeds ? &kFastProduct<EmbeddedValue> : &kFastProduct<HeldValue>;
}
#else
const FastProduct* find_fast_product(bool /*embeds*/) { return nullptr; }
#endif

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

const FastProduct* fast_product(bool embeds) {
  return is_zen(active_isa()) ? TREADLE_FOR_ACTIVE_ISA(find_fast_product)(embeds) : nullptr;
}

}  // namespace treadle::simd
#endif
