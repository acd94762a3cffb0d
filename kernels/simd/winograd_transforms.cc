#include "kernels/simd/winograd_transforms.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/winograd_transforms.cc"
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

  static constexpr std::pair<Expansions, Contraction> table() {
    return {{{kPoints, &expand_rows<OfSource>, &expand_tiles<OfSource>},
             {kOutputs, &expand_rows<OfGradient>, &expand_tiles<OfGradient>},
             kWidth},
            {&contract_rows, &finish}};
  }
};

template <size_t... kIndex>
constexpr auto transforms_table(std::index_sequence<kIndex...> /*indices*/) {
  return std::array{
      Transforms<kWinogradForms[kIndex].points, kWinogradForms[kIndex].taps>::table()...};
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

}  // namespace

void apply_separable(const Separable& matrices, const float* from, int64_t from_stride, float* to,
                     int64_t to_stride) {
  constexpr int kStride = Separable::kWidth;
  HWY_ALIGN float between[2][Separable::kMaxElements * kStride];
  const auto& [a, b, c] = matrices.matrices;
  multiply_along(a, 1, b.columns * c.columns, from, from_stride, between[0], kStride);
  multiply_along(b, a.rows, c.columns, between[0], kStride, between[1], kStride);
  multiply_along(c, a.rows * b.rows, 1, between[1], kStride, to, to_stride);
}

std::pair<Expansions, Contraction> find_transforms(WinogradForm form) {
  static constexpr auto kTable =
      transforms_table(std::make_index_sequence<kWinogradForms.size()>());
  return kTable[std::ranges::find(kWinogradForms, form) - kWinogradForms.begin()];
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

// Only `tiles` and `finish` take one position at a time, and so could leave half a vector idle.
Expansions winograd_expansions(WinogradForm form, int64_t channels) {
  const Expansions wide = TREADLE_FOR_ACTIVE_ISA(find_transforms)(form).first;
  Expansions narrow = TREADLE_FOR_ISA(narrowest_isa_for(channels), find_transforms)(form).first;
  narrow.of_source.rows = wide.of_source.rows;
  narrow.of_gradient.rows = wide.of_gradient.rows;
  return narrow;
}

Contraction winograd_contraction(WinogradForm form, int64_t target_channels) {
  return {TREADLE_FOR_ACTIVE_ISA(find_transforms)(form).second.contract,
          TREADLE_FOR_ISA(narrowest_isa_for(target_channels), find_transforms)(form).second.finish};
}

void Separable::apply(const float* from, int64_t from_stride, float* to, int64_t to_stride) const {
  TREADLE_FOR_ACTIVE_ISA(apply_separable)(*this, from, from_stride, to, to_stride);
}

}  // namespace treadle::simd
#endif
