#include "kernels/simd/winograd.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/winograd.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kLanes<float>;

// factor * x + y, for a factor that is known once this is in line.
HWY_INLINE V scaled_add(double factor, V x, V y) {
  if (factor == 1) return x + y;
  if (factor == -1) return y - x;
  return hn::MulAdd(hn::Set(D(), static_cast<float>(factor)), x, y);
}

HWY_INLINE V scaled(double factor, V x) {
  return factor == 1 ? x : hn::Set(D(), static_cast<float>(factor)) * x;
}

// A node and its negative share their even terms, and their odd terms but for the sign.
template <int kPoints, int kTaps>
struct Transforms {
  static constexpr WinogradForm kForm{kPoints, kTaps};
  static constexpr int kOutputs = kForm.outputs();
  static constexpr int kPairs = kForm.pairs();
  static constexpr int kInfinity = kPoints - 1;

  using Table = std::array<std::array<double, kPoints>, kPairs + 1>;

  // Row i: the coefficients of the product of y - node^2 over all pairs but i.
  static constexpr Table kProducts = [] {
    Table table{};
    for (int i = 0; i <= kPairs; ++i) {
      table[i][0] = 1;
      for (int pair = 0; pair < kPairs; ++pair) {
        for (int k = kPairs; pair != i && k >= 0; --k) {
          table[i][k] =
              (k > 0 ? table[i][k - 1] : 0) - table[i][k] * kForm.node(pair) * kForm.node(pair);
        }
      }
    }
    return table;
  }();

  static constexpr Table kPowers = [] {
    Table table{};
    for (int pair = 0; pair < kPairs; ++pair) {
      table[pair][0] = 1;
      for (int k = 1; k < kPoints; ++k) table[pair][k] = table[pair][k - 1] * kForm.node(pair);
    }
    return table;
  }();

  // Every second value from `x` on, weighted by a row of kProducts, whose last entry is 1.
  template <int kDegree>
  static HWY_INLINE V weigh(int row, const V* x) {
    V sum = x[2 * kDegree];
    unroll<kDegree>([&](int k)
                        TREADLE_INLINE { sum = scaled_add(kProducts[row][k], x[2 * k], sum); });
    return sum;
  }

  // Each point weighs the sources by the polynomial that vanishes at all the other points.
  struct OfSource {
    static constexpr int kPositions = kPoints;

    static HWY_INLINE void apply(const V* x, V* points) {
      points[0] = weigh<kPairs>(kPairs, x);
      if constexpr (kPoints > 1) {
        points[kInfinity] = weigh<kPairs>(kPairs, x + 1);
        unroll<kPairs>([&](int pair) TREADLE_INLINE {
          const V even = weigh<kPairs - 1>(pair, x + 2);
          const V odd = weigh<kPairs - 1>(pair, x + 1);
          points[2 * pair + 1] = scaled_add(kPowers[pair][1], odd, even);
          points[2 * pair + 2] = scaled_add(-kPowers[pair][1], odd, even);
        });
      }
    }
  };

  // The polynomial with these coefficients, at each point.
  struct OfGradient {
    static constexpr int kPositions = kOutputs;

    static HWY_INLINE void apply(const V* y, V* points) {
      points[0] = y[0];
      if constexpr (kPoints > 1) {
        points[kInfinity] = y[kOutputs - 1];
        unroll<kPairs>([&](int pair) TREADLE_INLINE {
          V even = y[0];
          V odd = y[1];
          unroll<kOutputs / 2 - 1>([&](int k) TREADLE_INLINE {
            even = scaled_add(kPowers[pair][2 * k + 2], y[2 * k + 2], even);
            odd = scaled_add(kPowers[pair][2 * k + 2], y[2 * k + 3], odd);
          });
          points[2 * pair + 1] = scaled_add(kPowers[pair][1], odd, even);
          points[2 * pair + 2] = scaled_add(-kPowers[pair][1], odd, even);
        });
      }
    }
  };

  // Output i is the sum over the points of their products times node^i.
  static HWY_INLINE void contract(const float* from, int64_t stride, V* outputs) {
    const auto point = [&](int i) TREADLE_INLINE { return hn::LoadU(D(), from + i * stride); };
    outputs[0] = point(0);
    if constexpr (kPoints > 1) outputs[kOutputs - 1] = point(kInfinity);
    unroll<kPairs>([&](int pair) TREADLE_INLINE {
      const V plus = point(2 * pair + 1);
      const V minus = point(2 * pair + 2);
      const V parts[] = {plus + minus, plus - minus};
      unroll<kOutputs>([&](int i) TREADLE_INLINE {
        const bool begun = pair > 0 || i == 0 || i == kOutputs - 1;
        outputs[i] = begun ? scaled_add(kPowers[pair][i], parts[i % 2], outputs[i])
                           : scaled(kPowers[pair][i], parts[i % 2]);
      });
    });
  }

  template <class Rule, class Read>
  static HWY_INLINE void expand(const Read& read, float* to, int64_t stride) {
    V values[Rule::kPositions];
    V points[kPoints];
    unroll<Rule::kPositions>([&](int i) TREADLE_INLINE { values[i] = read(i); });
    Rule::apply(values, points);
    unroll<kPoints>([&](int i) TREADLE_INLINE { hn::StoreU(points[i], D(), to + i * stride); });
  }

  template <class Rule>
  static void expand_rows(const float* const* from, int64_t count, float* to, int64_t stride) {
    const float* rows[Rule::kPositions];
    unroll<Rule::kPositions>([&](int i) TREADLE_INLINE { rows[i] = from[i]; });
    int64_t at = 0;
    for (; at + kWidth <= count; at += kWidth) {
      expand<Rule>([&](int i) TREADLE_INLINE { return hn::LoadU(D(), rows[i] + at); }, to + at,
                   stride);
    }
    if (at == count) return;
    expand<Rule>([&](int i) TREADLE_INLINE { return load_first(D(), rows[i] + at, count - at); },
                 to + at, stride);
  }

  template <class Rule>
  static void expand_tiles(const Expansion::Tiles& tiles) {
    const Expansion::Tiles t = tiles;  // which no store can change
    for (int64_t channel = 0; channel < t.channels; channel += kWidth) {
      float* to = t.to + channel / kWidth * t.vector_stride;
      for (const int32_t start : t.starts) {
        const float* from = t.row + start + channel;
        expand<Rule>([&](int i) TREADLE_INLINE { return hn::LoadU(D(), from + i * t.channels); },
                     to, t.point_stride);
        to += t.tile_stride;
      }
    }
  }

  static void contract_rows(const float* from, int64_t from_stride, int64_t count, float* to,
                            int64_t to_stride) {
    for (const float* end = from + count; from < end; from += kWidth, to += kWidth) {
      V outputs[kOutputs];
      contract(from, from_stride, outputs);
      unroll<kOutputs>([&](int i)
                           TREADLE_INLINE { hn::StoreU(outputs[i], D(), to + i * to_stride); });
    }
  }

  // The rows are stored from last to first, and those outside the target where the first goes.
  struct Place {
    int64_t offset;
    std::array<int64_t, kOutputs> rows;
    int64_t channel;
    int last_lanes;

    friend HWY_INLINE int64_t row_offset(const Place& place, int row) {
      return place.offset + place.rows[row];
    }
  };

  static bool finish(const WinogradResults& results) {
    const WinogradResults r = results;
    Place place{};
    for (int i = 0; i < kOutputs; ++i) {
      place.rows[kOutputs - 1 - i] = i < r.rows ? i * r.row_stride : 0;
    }
    V total = hn::Zero(D());
    const float* tile_start = r.from;
    for (int64_t position = 0, i = 0; position < r.positions; ++position) {
      const float* from = tile_start + i * r.position_stride;
      for (int64_t column = 0; column < r.columns; column += kWidth, from += r.vector_stride) {
        V outputs[kOutputs];
        contract(from, r.point_stride, outputs);
        V some = outputs[0];
        unroll<kOutputs - 1>([&](int row) TREADLE_INLINE { some += outputs[row + 1]; });
        total += some;
        Tile<float, kOutputs, 1, Place> tile;
        tile.for_each([&](V& sum, int row, int)
                          TREADLE_INLINE { sum = outputs[kOutputs - 1 - row]; });
        place.offset = r.offset + position * r.channels + column;
        place.channel = r.first_channel + column;
        place.last_lanes = static_cast<int>(std::min(kWidth, r.columns - column));
        tile.apply(*r.epilogue, r.operands, place);
        tile.store(r.target, place);
      }
      if (++i == r.tile_positions) {
        i = 0;
        tile_start += kWidth;
      }
    }
    return hn::AllTrue(D(), hn::IsFinite(total));
  }

  static constexpr WinogradTransforms table() {
    return {{kPoints, &expand_rows<OfSource>, &expand_tiles<OfSource>},
            {kOutputs, &expand_rows<OfGradient>, &expand_tiles<OfGradient>},
            &contract_rows,
            &finish};
  }
};

template <size_t... kIndex>
constexpr auto transforms_table(std::index_sequence<kIndex...> /*indices*/) {
  return std::array{
      Transforms<kWinogradForms[kIndex].points, kWinogradForms[kIndex].taps>::table()...};
}

// As in matmul, three quarters of the registers hold sums. Rows lie a fixed distance apart here, so
// a tall tile needs no more address registers than a short one.
constexpr int kMaxVectors = kRegisters == 32 ? 4 : 3;
constexpr int kMaxRows = 12;
constexpr int tallest(int vectors) { return std::min(kMaxRows, kRegisters * 3 / 4 / vectors); }

// A term's vectors of weights are `vector_stride` apart, and the terms `step`.
template <int kRows, int kVectors>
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
      tile.for_each([&](V& sum, int row, int v) TREADLE_INLINE {
        sum = hn::MulAdd(hn::Set(D(), source[row * kWidth]), right[v], sum);
      });
      weights += step;
    } while (__builtin_expect_with_probability(++source < end, 1, 0.95));
  }
}

template <int kRows, int kVectors>
void multiply_tiles(const PointProduct& product, int first, int count) {
  const PointProduct p = product;  // which no store can change
  for (; count > 0; --count, first += kRows) {
    Tile<float, kRows, kVectors> tile;
    sum_terms(tile, p, first, kWidth, kVectors * kWidth);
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
      add_terms([](const float* from) TREADLE_INLINE {
        double both = 0;
        std::memcpy(&both, from, sizeof(both));
        return hn::BitCast(D(), hn::Set(hn::Repartition<double, D>(), both));
      });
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

// `from` is [outer, matrix.columns, inner], and `to` [outer, matrix.rows, inner].
void multiply_along(const Separable::Matrix& matrix, int outer, int inner, const float* from,
                    int64_t from_stride, float* to, int64_t to_stride) {
  for (int o = 0; o < outer; ++o) {
    for (int row = 0; row < matrix.rows; ++row) {
      for (int i = 0; i < inner; ++i, to += to_stride) {
        Tile<float, 1, Separable::kWidth / kWidth> tile;
        tile.clear();
        for (int column = 0; column < matrix.columns; ++column) {
          const V factor = hn::Set(D(), matrix.at[row][column]);
          const float* element = from + ((o * matrix.columns + column) * inner + i) * from_stride;
          tile.for_each([&](V& sum, int, int v) TREADLE_INLINE {
            sum = hn::MulAdd(factor, hn::LoadU(D(), element + v * kWidth), sum);
          });
        }
        tile.for_each([&](V& sum, int, int v)
                          TREADLE_INLINE { hn::StoreU(sum, D(), to + v * kWidth); });
      }
    }
  }
}

void separable(const Separable& matrices, const float* from, int64_t from_stride, float* to,
               int64_t to_stride) {
  constexpr int kStride = Separable::kWidth;
  HWY_ALIGN float between[2][Separable::kMaxElements * kStride];
  const auto& [a, b, c] = matrices.matrices;
  multiply_along(a, 1, b.columns * c.columns, from, from_stride, between[0], kStride);
  multiply_along(b, a.rows, c.columns, between[0], kStride, between[1], kStride);
  multiply_along(c, a.rows * b.rows, 1, between[1], kStride, to, to_stride);
}

}  // namespace

WinogradMicrokernels describe_winograd([[maybe_unused]] bool in_halves) {
#if HWY_TARGET == HWY_AVX3
  if (in_halves) {
    return {kWidth,
            kWidth / 2,
            1,
            &multiply_narrow<PointProduct, true>,
            &multiply_narrow<CarriedProduct, true>,
            &separable};
  }
#endif
  return {kWidth,    kWidth, kMaxVectors, &multiply, &multiply_narrow<CarriedProduct, false>,
          &separable};
}

WinogradTransforms find_transforms(WinogradForm form) {
  static constexpr auto kTable =
      transforms_table(std::make_index_sequence<kWinogradForms.size()>());
  return kTable[std::ranges::find(kWinogradForms, form) - kWinogradForms.begin()];
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

WinogradMicrokernels winograd_microkernels(int64_t target_channels) {
  return TREADLE_FOR_ACTIVE_ISA(describe_winograd)(narrowest_isa_for(target_channels) !=
                                                   active_isa());
}

WinogradTransforms winograd_transforms(WinogradForm form, int64_t target_channels) {
  WinogradTransforms transforms = TREADLE_FOR_ACTIVE_ISA(find_transforms)(form);
  // It alone stores one position at a time.
  transforms.finish =
      TREADLE_FOR_ISA(narrowest_isa_for(target_channels), find_transforms)(form).finish;
  return transforms;
}

}  // namespace treadle::simd
#endif
