#include "kernels/simd/matmul.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "graph/base/fail.h"
#include "graph/base/interval.h"
#include "kernels/simd/prefetcher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/matmul.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd/dispatch.h"
#include "kernels/simd/integer_product-inl.h"
#include "kernels/simd/matmul_pack-inl.h"
#include "kernels/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

// Three quarters of the registers hold sums, and the rest one row of a panel and an element of the
// left operand: 6 rows by 4 vectors out of 32 registers, and 6 by 2 out of 16. Narrower tiles are
// taller, up to the 8 rows for which there are address registers.
constexpr int kSums = kRegisters * 3 / 4;
constexpr int kPanelVectors = kSums / 6;
constexpr int kMaxRows = 8;
constexpr int tallest(int vectors) { return std::min(kMaxRows, kSums / vectors); }

// Two FMA units with a latency of 4 need 8 independent sums. A tile with fewer keeps several sets
// of them, which take the terms in turn.
template <class T>
constexpr int sets_of(int sums) {
  return std::is_floating_point_v<T> ? std::clamp(8 / sums, 1, 4) : 1;
}

// One or two rows are bound by their loads. Their tiles span several panels, to have this many
// sums. AVX-512's panels are wide enough, and are read faster one at a time.
constexpr int kWideSums = HWY_TARGET == HWY_AVX3 ? kPanelVectors : 8;

// From this depth on, a tile takes long enough to hide a load from memory, and to repay the way
// into an unrolled loop.
constexpr int64_t kDeep = 128;

template <bool kHalved = false, class T, int kRows, int kVectors>
HWY_INLINE void add_term(Tile<T, kRows, kVectors>& tile, const T* a, int64_t a_row_stride,
                         const T* b, int64_t panel_stride) {
  const hn::ScalableTag<T> d;
  hn::Vec<decltype(d)> right[kVectors];
  unroll<kVectors>([&](int v) TREADLE_INLINE {
    right[v] = hn::LoadU(d, b + v / kPanelVectors * panel_stride + v % kPanelVectors * kLanes<T>);
  });
  unroll<kRows>([&](int row) TREADLE_INLINE {
    tile.template add_product<kHalved>(row, a[row * a_row_stride], right);
  });
}

template <bool kHalved, class T, int kRows, int kVectors>
HWY_INLINE void sum_terms(Tile<T, kRows, kVectors>& tile, const MatmulBlock& block, int64_t depth,
                          const T* a, const T* b) {
  const int64_t a_row_stride = block.a_row_stride;
  const int64_t a_step = block.a_column_stride;
  const int64_t b_step = block.b.row_stride;
  const int64_t panel_stride = block.b.panel_stride;
  int64_t i = 0;
  int64_t j = 0;
  const auto add_next = [&](Tile<T, kRows, kVectors>& to) TREADLE_INLINE {
    add_term<kHalved>(to, a + i, a_row_stride, b + j, panel_stride);
    i += a_step;
    j += b_step;
  };

  tile.clear();
  int64_t left = depth;
  if constexpr (constexpr int kSets = sets_of<T>(kRows * kVectors); kSets > 1) {
    Tile<T, kRows, kVectors> others[kSets - 1];
    unroll<kSets - 1>([&](int set) TREADLE_INLINE { others[set].clear(); });
    for (; left >= kSets; left -= kSets) {
      add_next(tile);
      unroll<kSets - 1>([&](int set) TREADLE_INLINE { add_next(others[set]); });
    }
    unroll<kSets - 1>([&](int set) TREADLE_INLINE { tile.add(others[set]); });
  }
  // Unless told that this loop is where the time goes, GCC may keep a sum on the stack.
  for (; __builtin_expect_with_probability(left > 0, 1, 0.99); --left) add_next(tile);
}

// A layer's weights come from memory, and the first row of tiles would otherwise wait for all.
Prefetcher later_weights(const MatmulBlock& block, int64_t tiles) {
  const bool any = block.bytes_ahead > 0 && tiles > 0;
  return {static_cast<const char*>(block.ahead),
          any ? ceil_div(block.bytes_ahead, tiles * block.depth) : 0};
}

// For rows that are contiguous and a packed panel. With those steps known, the loop is little but
// loads and multiply-adds, which counts where two threads share a core.
template <bool kPrefetches, class T, int kRows, int kVectors>
HWY_INLINE void sum_dense_terms(Tile<T, kRows, kVectors>& tile, const MatmulBlock& block,
                                int64_t depth, const T* a, const T* b, Prefetcher& ahead) {
  const int64_t a_row_stride = block.a_row_stride;
  tile.clear();
#pragma GCC unroll 4
  for (const T* end = a + depth; a != end; ++a, b += kVectors * kLanes<T>) {
    if constexpr (kPrefetches) ahead.step();
    add_term(tile, a, a_row_stride, b, 0);
  }
}

// While a row of tiles is summed, each of its first tiles asks for a share of what the next row
// reads of the left operand. All at once would stall, and the CPU's own prefetcher starts too late.
constexpr int64_t kPrefetchShares = 4;

template <class T>
HWY_INLINE void prefetch_share(const MatmulBlock& block, const T* a, int64_t rows, int64_t share) {
  constexpr int64_t kLine = 64 / sizeof(T);
  const int64_t length = block.depth / kPrefetchShares;
  for (int64_t row = 0; row < rows; ++row) {
    const T* first = a + row * block.a_row_stride + share * length;
    for (int64_t k = 0; k < length; k += kLine) __builtin_prefetch(first + k, 0, 2);
  }
}

// Computes tiles from `row` on while whole ones fit, and returns the first row left over. The rows
// of the left operand are read where they lie, and meet every panel while they are in the cache.
template <class T, int kRows, int kVectors, bool kIsDeep = false>
int64_t multiply_tiles(const MatmulBlock& block, const T* left, T* output, void* const* inputs,
                       int64_t row) {
  if constexpr (!kIsDeep && kRows == tallest(kVectors) && kVectors == kPanelVectors) {
    if (block.depth >= kDeep) {
      return multiply_tiles<T, kRows, kVectors, true>(block, left, output, inputs, row);
    }
  }
  constexpr int64_t kColumns = int64_t{kVectors} * kLanes<T>;
  constexpr int kPanels = std::max(kVectors / kPanelVectors, 1);
  const int last_lanes = static_cast<int>((block.columns - 1) & (kLanes<T> - 1)) + 1;
  constexpr bool kChains = kIsDeep && std::is_same_v<T, float>;  // else the caller cuts the depth
  constexpr bool kMayBeHalved = kMayHalve<T> && !kIsDeep && kRows > 2;  // fewer wait for loads
  Prefetcher ahead =
      later_weights(block, kChains ? block.rows / kRows * (block.columns / kColumns) : 0);
  for (; row + kRows <= block.rows; row += kRows) {
    const T* a = left + row * block.a_row_stride;
    for (int64_t panel = 0; panel * kColumns < block.columns; ++panel) {
      const TilePosition position{block.offset + row * block.row_stride + panel * kColumns,
                                  block.row_stride, block.channel + panel * kColumns, last_lanes};
      Tile<T, kRows, kVectors> tile;
      if constexpr (kIsDeep) {
        tile.prefetch(output, position);
        if (panel < kPrefetchShares && block.columns >= kPrefetchShares * kColumns &&
            block.a_column_stride == 1 && row + int64_t{2} * kRows <= block.rows) {
          prefetch_share(block, a + kRows * block.a_row_stride, kRows, panel);
        }
      }
      const T* b = static_cast<const T*>(block.b.data) + panel * kPanels * block.b.panel_stride;
      for (int64_t first = 0;; first += kMaxChain) {
        const int64_t depth = kChains ? std::min(kMaxChain, block.depth - first) : block.depth;
        if (kChains && block.a_column_stride == 1 && block.b.row_stride == kColumns) {
          if (ahead.stride > 0) {
            sum_dense_terms<true>(tile, block, depth, a + first, b + first * kColumns, ahead);
          } else {
            sum_dense_terms<false>(tile, block, depth, a + first, b + first * kColumns, ahead);
          }
        } else if (kMayBeHalved && gains_from_halving(last_lanes)) {
          sum_terms<kMayBeHalved>(tile, block, depth, a, b);
        } else {
          sum_terms<false>(tile, block, depth, a + first * block.a_column_stride,
                           b + first * block.b.row_stride);
        }
        if (block.accumulate || first > 0) tile.add(output, position);
        const bool is_last = !kChains || first + depth == block.depth;
        if (is_last && block.epilogue != nullptr) tile.apply(*block.epilogue, inputs, position);
        tile.store(output, position);
        if (is_last) break;
      }
    }
  }
  return row;
}

// The tallest tile that is compiled for at most `rows`. Each costs build time, so only float32,
// where a few rows are the whole product, has all heights. Two rows always have their own, since
// they must be summed as multiply_last_rows() does, wherever threads cut the columns.
template <class T>
constexpr int height_for(int rows, int vectors) {
  if (rows >= tallest(vectors)) return tallest(vectors);
  if (std::is_same_v<T, float> && (HWY_TARGET != HWY_SSE4 || rows == 2)) return std::min(rows, 6);
  return 1;
}

template <class T, int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{&multiply_tiles<T, height_for<T>(kIndex % kMaxRows + 1, kIndex / kMaxRows + 1),
                                    kIndex / kMaxRows + 1>...};
}

// The block's last kRows rows: wide tiles as far as they go, and then a panel at a time.
template <int kRows>
void multiply_last_rows(const MatmulBlock& block, const float* a, float* output,
                        void* const* inputs) {
  constexpr int kVectors = kWideSums / kRows;
  static_assert(kVectors % kPanelVectors == 0);
  MatmulBlock part = block;
  part.columns -= block.columns % (kVectors * kLanes<float>);
  multiply_tiles<float, kRows, kVectors>(part, a, output, inputs, block.rows - kRows);
  if (part.columns == block.columns) return;
  const int64_t panels = part.columns / (kPanelVectors * kLanes<float>);
  part.b.data = static_cast<const float*>(block.b.data) + panels * block.b.panel_stride;
  part.offset += part.columns;
  part.channel += part.columns;
  part.columns = block.columns - part.columns;
  multiply_tiles<float, kRows, kPanelVectors>(part, a, output, inputs, block.rows - kRows);
}

template <class T>
void multiply_rows(const MatmulBlock& block, const T* a, T* output, void* const* inputs,
                   int64_t row) {
  static constexpr auto kTiles =
      tile_table<T>(std::make_integer_sequence<int, kPanelVectors * kMaxRows>());
  const int64_t vectors = (block.columns - 1) / kLanes<T> + 1;
  while (row < block.rows) {
    const int64_t rows = std::min<int64_t>(kMaxRows, block.rows - row);
    if constexpr (std::is_same_v<T, float> && kWideSums > kPanelVectors) {
      if (rows <= 2 && rows * vectors >= kWideSums && vectors > kPanelVectors) {
        return (rows == 1 ? multiply_last_rows<1> : multiply_last_rows<2>)(block, a, output,
                                                                           inputs);
      }
    }
    const int64_t width = std::min<int64_t>(kPanelVectors, vectors);
    row = kTiles[(width - 1) * kMaxRows + rows - 1](block, a, output, inputs, row);
  }
}

// Full tiles sum one chain after another while their output is in the nearest cache. Smaller ones
// have no registers to spare for that loop, so it runs around them.
template <class T>
void multiply(const MatmulBlock& block, const void* left, void* to, void* const* inputs) {
  const auto* a = static_cast<const T*>(left);
  auto* output = static_cast<T*>(to);
  int64_t row = 0;
  if constexpr (std::is_integral_v<T> && HWY_TARGET == HWY_AVX3) {
    row = IntegerProduct<T, kPanelVectors>::multiply(block, a, output, inputs);
  }
  if (!std::is_same_v<T, float> || block.depth <= kMaxChain) {
    return multiply_rows(block, a, output, inputs, row);
  }
  if (block.columns > (kPanelVectors - 1) * kLanes<T>) {
    row = multiply_tiles<T, tallest(kPanelVectors), kPanelVectors>(block, a, output, inputs, 0);
  }
  MatmulBlock chain = block;
  for (int64_t first = 0; first < block.depth; first += kMaxChain) {
    chain.depth = std::min(kMaxChain, block.depth - first);
    chain.b.data = static_cast<const T*>(block.b.data) + first * block.b.row_stride;
    chain.accumulate = block.accumulate || first > 0;
    chain.epilogue = first + chain.depth == block.depth ? block.epilogue : nullptr;
    multiply_rows(chain, a + first * block.a_column_stride, output, inputs, row);
  }
}

// Adds to `sums` the dot products of `one` with kCount rows that are `apart`, over `depth` terms.
template <class T, int kCount, class Sum>
HWY_INLINE void add_dots(const T* one, const T* rows, int64_t apart, int64_t depth, Sum* sums) {
  const hn::ScalableTag<T> d;
  Tile<T, kCount, 2> tile;
  tile.clear();
  int64_t k = 0;
  for (; k + 2 * kLanes<T> <= depth; k += 2 * kLanes<T>) {
    tile.for_each([&](auto& sum, int row, int v) TREADLE_INLINE {
      const int64_t at = k + v * kLanes<T>;
      sum = mul_add(hn::LoadU(d, one + at), hn::LoadU(d, rows + row * apart + at), sum);
    });
  }
  for (; k < depth; k += kLanes<T>) {
    const size_t count = std::min<int64_t>(kLanes<T>, depth - k);
    const auto left = load_first(d, one + k, count);
    unroll<kCount>([&](int row) TREADLE_INLINE {
      const auto right = load_first(d, rows + row * apart + k, count);
      tile.sums[row][0] = mul_add(left, right, tile.sums[row][0]);
    });
  }
  unroll<kCount>([&](int row) TREADLE_INLINE {
    sums[row] += sum_lanes(d, hn::Add(tile.sums[row][0], tile.sums[row][1]));
  });
}

// The dot products of `one` with kCount consecutive rows, stored `stride` apart.
template <class T, int kCount>
HWY_INLINE void dot_rows(const T* one, const T* rows, int64_t depth, T* output, int64_t stride) {
  constexpr int64_t kShare = kMaxChain * 2 * kLanes<T>;
  std::conditional_t<std::is_same_v<T, float>, double, T> sums[kCount] = {};
  for (int64_t k = 0; k < depth; k += kShare) {
    add_dots<T, kCount>(one + k, rows + k, depth, std::min(kShare, depth - k), sums);
  }
  unroll<kCount>([&](int row) TREADLE_INLINE { output[row * stride] = static_cast<T>(sums[row]); });
}

// The operand with more rows is read once, four rows at a time.
template <class T>
void dots(const DotBlock& block) {
  struct Side {
    const T* data;
    int64_t rows;
    int64_t output_stride;
  };
  Side many{static_cast<const T*>(block.a), block.a_rows, block.row_stride};
  Side few{static_cast<const T*>(block.b), block.b_rows, 1};
  if (many.rows < few.rows) std::swap(many, few);
  for (int64_t i = 0; i < many.rows;) {
    const bool four = i + 4 <= many.rows;
    for (int64_t j = 0; j < few.rows; ++j) {
      const T* one = few.data + j * block.depth;
      const T* rows = many.data + i * block.depth;
      T* output = static_cast<T*>(block.output) + i * many.output_stride + j * few.output_stride;
      if (four) {
        dot_rows<T, 4>(one, rows, block.depth, output, many.output_stride);
      } else {
        dot_rows<T, 1>(one, rows, block.depth, output, many.output_stride);
      }
    }
    i += four ? 4 : 1;
  }
}

template <class T>
MatmulMicrokernels microkernels_of() {
  constexpr int64_t kPanelColumns = int64_t{kPanelVectors} * kLanes<T>;
  return {.lanes = kLanes<T>,
          .panel_columns = kPanelColumns,
          .wide_columns = int64_t{kWideSums} * kLanes<T>,
          .cached_bytes = int64_t{HWY_TARGET == HWY_AVX3 ? 512 : 256} * 1024,
          .multiply = &multiply<T>,
          .dots = &dots<T>,
          .pack = &pack_panels<T, kPanelColumns>,
          .copy = &copy_matrix<T>};
}

}  // namespace

MatmulMicrokernels microkernels_for(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return microkernels_of<float>();
    case DType::kFloat64: return microkernels_of<double>();
    case DType::kInt32: return microkernels_of<uint32_t>();  // unsigned, so that overflow wraps
    case DType::kInt64: return microkernels_of<uint64_t>();
    default: fail("type {} is not supported", dtype);
  }
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

MatmulMicrokernels matmul_microkernels(DType dtype) {
  return TREADLE_FOR_ACTIVE_ISA(microkernels_for)(dtype);
}

}  // namespace treadle::simd
#endif
