#include "kernels/simd/winograd_products.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "graph/base/interval.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/winograd_products.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kLanes<float>;

// As in matmul, three quarters of the registers hold sums. Rows lie a fixed distance apart here, so
// a tall tile needs no more address registers than a short one.
constexpr int kMaxVectors = kRegisters == 32 ? 4 : 3;
constexpr int kMaxRows = 12;
constexpr int tallest(int vectors) { return std::min(kMaxRows, kRegisters * 3 / 4 / vectors); }

// A term's vectors of weights are `vector_stride` apart, and the terms `step`.
template <bool kHalved = false, int kRows, int kVectors>
HWY_INLINE void sum_terms(Tile<float, kRows, kVectors>& tile, const PointProduct& product,
                          int64_t first, int64_t vector_stride, int64_t step) {
  const int64_t plane = product.tiles * kWidth;
  // The next point's weights follow these, and may have to come from the shared cache.
  const int64_t ahead = product.channels * step;
  const float* weights = product.weights;
  const float* sources = product.sources + first * kWidth;
  tile.clear();
  for (int64_t left = product.channels; left > 0; left -= kWidth, sources += plane) {
    const float* source = sources;
    const float* end = source + std::min(left, kWidth);
    do {
      V right[kVectors];
      unroll<kVectors>([&](int v) TREADLE_INLINE {
        right[v] = hn::Load(D(), weights + v * vector_stride);
        if ((v + 1) * kWidth % 16 == 0) __builtin_prefetch(weights + v * vector_stride + ahead);
      });
      unroll<kRows>([&](int row) TREADLE_INLINE {
        tile.template add_product<kHalved>(row, source[row * kWidth], right);
      });
      weights += step;
    } while (__builtin_expect_with_probability(++source < end, 1, 0.95));
  }
}

template <int kRows, int kVectors, bool kHalved = false>
void multiply_tiles(const PointProduct& product, int first, int count) {
  if constexpr (kMayHalve<float> && !kHalved && kRows > 2) {
    if (gains_from_halving(product.columns - (kVectors - 1) * kWidth)) {
      return multiply_tiles<kRows, kVectors, true>(product, first, count);
    }
  }
  const PointProduct p = product;  // which no store can change
  for (; count > 0; --count, first += kRows) {
    Tile<float, kRows, kVectors> tile;
    sum_terms<kHalved>(tile, p, first, kWidth, kVectors * kWidth);
    float* sums = p.sums + first * kWidth;
    tile.for_each([&](V& sum, int row, int v)
                      TREADLE_INLINE { hn::Store(sum, D(), sums + (v * p.tiles + row) * kWidth); });
  }
}

template <int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{&multiply_tiles<std::min(kIndex % kMaxRows + 1, tallest(kIndex / kMaxRows + 1)),
                                    kIndex / kMaxRows + 1>...};
}

// Tiles of two neighbouring heights, so that none is too short to keep the multipliers busy.
template <int kVectors>
void multiply_evenly(const PointProduct& product) {
  static constexpr auto kTiles =
      tile_table(std::make_integer_sequence<int, kMaxVectors * kMaxRows>());
  const int count = (product.tiles + tallest(kVectors) - 1) / tallest(kVectors);
  const int rows = product.tiles / count;
  const int taller = product.tiles % count;
  const auto* tiles = &kTiles[(kVectors - 1) * kMaxRows + rows - 1];
  if (taller > 0) tiles[1](product, 0, taller);
  tiles[0](product, taller * (rows + 1), count - taller);
}

void multiply(const PointProduct& product) {
  switch (product.vectors) {
    case 1: return multiply_evenly<1>(product);
    case 2: return multiply_evenly<2>(product);
    case 3: return multiply_evenly<3>(product);
    default: return multiply_evenly<kMaxVectors>(product);
  }
}

#if HWY_TARGET == HWY_AVX3
// Where the targets fill half a vector, neighbouring lanes take two terms of one target.
template <int kRows, int kVectors>
HWY_INLINE void sum_pairs_of_terms(Tile<float, kRows, kVectors>& tile, const PointProduct& product,
                                   int64_t first, int64_t vector_stride) {
  const hn::RebindToSigned<D> indices;
  const auto lane = hn::Iota(indices, 0);
  const auto interleave = hn::IndicesFromVec(
      D(), hn::ShiftRight<1>(lane) + hn::ShiftLeft<3>(lane & hn::Set(indices, 1)));
  const float* weights = product.weights;
  const float* sources = product.sources + first * kWidth;
  tile.clear();
  for (int64_t left = product.channels; left > 0; left -= kWidth) {
    const float* source = sources;
    const auto add_terms = [&](const auto& read) TREADLE_INLINE {
      V right[kVectors];
      unroll<kVectors>([&](int v) TREADLE_INLINE {
        right[v] = hn::TableLookupLanes(hn::Load(D(), weights + v * vector_stride), interleave);
      });
      tile.for_each([&](V& sum, int row, int v) TREADLE_INLINE {
        sum = hn::MulAdd(read(source + row * kWidth), right[v], sum);
      });
      weights += kWidth;
    };
    for (const float* end = source + std::min(left, kWidth) / 2 * 2;
         __builtin_expect_with_probability(source < end, 1, 0.95); source += 2) {
      add_terms([](const float* from) TREADLE_INLINE { return load_pairs(D(), from); });
    }
    if (HWY_UNLIKELY(left < kWidth && left % 2 == 1)) {  // the weights end with a row of zeros
      add_terms([](const float* from) TREADLE_INLINE { return hn::Set(D(), *from); });
    }
    sources += product.tiles * kWidth;
  }
}
#endif

// Tiles of one vector of targets, or of half a vector, for one tap or for CarriedProduct's.
template <class Product, bool kInHalves, int kRows>
HWY_INLINE void multiply_narrow_tile(const Product& p, int64_t first) {
  constexpr bool kCarries = std::is_same_v<Product, CarriedProduct>;
  constexpr int kTaps = kCarries ? CarriedProduct::kTaps : 1;
  Tile<float, kRows, kTaps> tile;
  int64_t tap_stride = 0;
  if constexpr (kCarries) tap_stride = p.tap_stride;
  if constexpr (!kInHalves) sum_terms(tile, p, first, tap_stride, kWidth);
#if HWY_TARGET == HWY_AVX3
  if constexpr (kInHalves) sum_pairs_of_terms(tile, p, first, tap_stride);
#endif
  if constexpr (kCarries) {
    unroll<kRows>([&](int row) TREADLE_INLINE {
      float* const carried = p.carried + (first + row) * 2 * kWidth;
      V* const sums = tile.sums[row];
      sums[2] += hn::Load(D(), carried + kWidth);
      hn::Store(hn::Load(D(), carried) + sums[1], D(), carried + kWidth);
      hn::Store(sums[0], D(), carried);
    });
  }
  constexpr int kTiles = kInHalves ? 2 : 1;  // in a vector of the sums
  unroll<(kRows + kTiles - 1) / kTiles>([&](int i) TREADLE_INLINE {
    V sum = tile.sums[kTiles * i][kTaps - 1];
    if constexpr (kInHalves) {
      const V next = tile.sums[std::min(2 * i + 1, kRows - 1)][kTaps - 1];
      sum = hn::ConcatEven(D(), next, sum) + hn::ConcatOdd(D(), next, sum);
    }
    hn::Store(sum, D(), p.sums + (first / kTiles + i) * kWidth);
  });
}

template <class Product, bool kInHalves, int kRows>
void multiply_narrow_tiles(const Product& product, int64_t first) {
  const Product p = product;  // which no store can change
  for (; first + kRows <= p.tiles; first += kRows) {
    multiply_narrow_tile<Product, kInHalves, kRows>(p, first);
  }
  if constexpr (kRows > 1) {
    if (first < p.tiles) multiply_narrow_tiles<Product, kInHalves, kRows / 2>(product, first);
  }
}

template <class Product, bool kInHalves>
void multiply_narrow(const Product& product) {
  constexpr int kRows = std::is_same_v<Product, CarriedProduct> ? kRegisters / 4 : 16;
  multiply_narrow_tiles<Product, kInHalves, kRows>(product, 0);
}

}  // namespace

WinogradProducts describe_products(int64_t target_channels, [[maybe_unused]] bool in_halves) {
#if HWY_TARGET == HWY_AVX3
  if (in_halves) {
    return {kWidth, kWidth / 2, 1, &multiply_narrow<PointProduct, true>,
            &multiply_narrow<CarriedProduct, true>};
  }
#endif
  // Four rows of three vectors load 1.5 times the weights that six rows of two do. So they serve
  // only where pairs would leave a single vector over.
  const bool in_pairs = kMaxVectors == 3 && ceil_div(target_channels, kWidth) % 2 == 0;
  return {kWidth, kWidth, in_pairs ? 2 : kMaxVectors, &multiply,
          &multiply_narrow<CarriedProduct, false>};
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

WinogradProducts winograd_products(int64_t target_channels) {
  const bool in_halves = narrowest_isa_for(target_channels) != active_isa();
  return TREADLE_FOR_ACTIVE_ISA(describe_products)(target_channels, in_halves);
}

}  // namespace treadle::simd
#endif
