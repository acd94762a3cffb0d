#include "kernels/simd/sliding.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/sliding.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
using Indices = hn::RebindToSigned<D>;
constexpr int64_t kWidth = kLanes<float>;
constexpr int kPositions = SlidingLine::kMaxTilePositions;
constexpr int kMaxTaps = SlidingLine::kMaxTaps;

// A tile's rows are its positions from last to first, and are stored in that order. Those past the
// end of the line go where the last one will.
template <int kUsedLanes>
struct Place {
  int64_t offset;
  const int64_t* rows;
  int64_t channel;
  static constexpr int last_lanes = kUsedLanes;  // NOLINT(readability-identifier-naming)
};

template <int kUsedLanes>
HWY_INLINE int64_t row_offset(const Place<kUsedLanes>& place, int row) {
  return place.offset + place.rows[row];
}

// Gives each lane one source of its group, and then the next. Below AVX-512 no group is wider than
// 128 bits, within which bytes are shuffled faster than lanes are across the vector.
class Permutation {
 public:
  explicit HWY_INLINE Permutation(int group_sources)
      : indices_(hn::And(hn::Iota(Indices(), 0), hn::Set(Indices(), -group_sources & kReach))) {
    if constexpr (kBytes) indices_ = indices_ * step() + hn::Set(Indices(), 0x03020100);
  }

  HWY_INLINE V operator()(V values) const {
    if constexpr (kBytes) {
      return hn::BitCast(D(), hn::TableLookupBytes(hn::BitCast(Indices(), values), indices_));
    } else {
      return hn::TableLookupLanes(values, hn::IndicesFromVec(D(), indices_));
    }
  }

  HWY_INLINE void advance() { indices_ = indices_ + step(); }

 private:
  static constexpr bool kBytes = kWidth <= 8;
  static constexpr int kReach = kBytes ? 3 : kWidth - 1;
  static HWY_INLINE hn::Vec<Indices> step() { return hn::Set(Indices(), kBytes ? 0x04040404 : 1); }

  hn::Vec<Indices> indices_;
};

template <Lanes kLanesAre>
using PlaceFor = Place<kLanesAre == Lanes::kSummed ? 1 : kLanes<float>>;

template <Lanes kLanesAre, int kStride, int kTaps>
struct SlidingTile : Tile<float, kPositions, 1, PlaceFor<kLanesAre>> {
  static constexpr int kSources = (kPositions - 1) * kStride + kTaps;

  // Each source position is loaded once and meets all of the taps, unless it has no bit in
  // `present`.
  template <bool kAllPresent>
  HWY_INLINE void slide(const float* source, int64_t step, const float* weights, uint32_t present,
                        const Permutation& permute) {
    V taps[kTaps];
    unroll<kTaps>([&](int tap)
                      TREADLE_INLINE { taps[tap] = hn::Load(D(), weights + tap * kWidth); });
    // These keep the compiler from working out each address and each bit before the loops.
    asm("" : "+r"(present));
    unroll<kSources>([&](int position) TREADLE_INLINE {
      if (kAllPresent || HWY_LIKELY((present >> position & 1) != 0)) {
        V x = kLanesAre == Lanes::kBroadcast ? hn::Set(D(), *source) : hn::LoadU(D(), source);
        if constexpr (kLanesAre == Lanes::kPermuted) x = permute(x);
        unroll<kTaps>([&](int tap) TREADLE_INLINE { add_term(x, taps[tap], position - tap); });
      }
      source += step;
      asm("" : "+r"(source));
    });
  }

  // To the sum whose window begins at `start`, if there is one.
  HWY_INLINE void add_term(V x, V weight, int start) {
    if (start < 0 || start % kStride != 0 || start / kStride >= kPositions) return;
    V& sum = this->sums[kPositions - 1 - start / kStride][0];
    sum = hn::MulAdd(x, weight, sum);
  }
};

// The bits from `begin` up to `end`, of those that exist.
HWY_INLINE uint32_t bits_within(int64_t begin, int64_t end) {
  const auto from = [](int64_t bit) { return ~uint32_t{0} << std::clamp<int64_t>(bit, 0, 31); };
  return from(begin) & ~from(end);
}

// One tile of positions, in all channels. Run i reads the source where present[i] says.
template <Lanes kLanesAre, int kStride, int kTaps, bool kAllPresent>
HWY_NOINLINE void multiply_tile(const SlidingLine& line, const float* origin, int64_t offset,
                                const int64_t* rows, const uint32_t* present) {
  const int64_t step = line.position_stride;
  const int sources = kLanesAre == Lanes::kOwn ? 1 : line.group_sources;
  const float* weights = line.weights;
  constexpr int64_t kTileFloats = kPositions * kWidth;
  const float* target_ahead = line.target + offset + kPositions * line.channels;
  const float* source_ahead = origin + line.source_ahead;
  for (const auto [source_channel, channel] : line.vectors) {
    if (line.prefetches) {
      unroll<kTileFloats / 16>([&](int i) { __builtin_prefetch(target_ahead + 16 * i); });
      target_ahead += kTileFloats;
      if constexpr (kLanesAre == Lanes::kOwn || kLanesAre == Lanes::kPermuted) {
        unroll<kStride * kTileFloats / 16>([&](int i) {
          __builtin_prefetch(source_ahead + 16 * i);
          if (kStride > 1) __builtin_prefetch(source_ahead - line.axis.input * step + 16 * i);
        });
        source_ahead += kStride * kTileFloats;
      }
    }
    SlidingTile<kLanesAre, kStride, kTaps> tile;
    tile.clear();
    const uint32_t* bits = present;
    for (const SlidingLine::Run& run : line.runs) {
      const float* source = origin + source_channel + run.source;
      const float* from = weights + run.weights;
      Permutation permute(sources);
      int left = sources;
      do {
        tile.template slide<kAllPresent>(source, step, from, kAllPresent ? 0 : *bits, permute);
        source += kLanesAre == Lanes::kBroadcast ? 1 : kLanesAre == Lanes::kSummed ? kWidth : 0;
        from += line.axis.taps * kWidth;
        permute.advance();
      } while (--left > 0);
      ++bits;
    }
    if constexpr (kLanesAre == Lanes::kSummed) {
      tile.for_each([](V& sum, int, int)
                        TREADLE_INLINE { sum = hn::Set(D(), sum_lanes(D(), sum)); });
    }
    const PlaceFor<kLanesAre> place{offset + channel, rows, channel};
    if (HWY_UNLIKELY(line.accumulate)) tile.add(line.target, place);
    tile.apply(*line.epilogue, line.operands, place);
    tile.store(line.target, place);
    weights += line.vector_stride;
  }
}

template <Lanes kLanesAre, int kStride, int kTaps>
void multiply(const SlidingLine& line) {
  constexpr uint32_t kAll = (1U << SlidingTile<kLanesAre, kStride, kTaps>::kSources) - 1;
  std::array<int64_t, kPositions> rows;
  std::array<uint32_t, kMaxChain> present;
  int64_t rows_last = -1;
  for (int64_t first = line.positions.begin; first < line.positions.end;
       first += line.tile_positions) {
    const int64_t last = std::min(line.tile_positions, line.positions.end - first) - 1;
    if (std::exchange(rows_last, last) != last) {
      unroll<kPositions>(
          [&](int i) { rows[kPositions - 1 - i] = std::min<int64_t>(i, last) * line.channels; });
    }
    const int64_t start = first * kStride - line.axis.pad;
    const float* origin = line.source + start * line.position_stride;
    const int64_t offset = line.offset + first * line.channels;
    if (start >= 0 && start + (kPositions - 1) * kStride + line.axis.taps <= line.axis.input) {
      multiply_tile<kLanesAre, kStride, kTaps, true>(line, origin, offset, rows.data(), nullptr);
      continue;
    }
    int64_t tap = -1;
    for (uint32_t *to = present.data(), bits = kAll; const SlidingLine::Run& run : line.runs) {
      if (std::exchange(tap, run.tap) != run.tap) {
        bits = bits_within(-start - tap,
                           std::min(line.axis.input - start - tap, last * kStride + kTaps));
      }
      *to++ = bits;
    }
    multiply_tile<kLanesAre, kStride, kTaps, false>(line, origin, offset, rows.data(),
                                                    present.data());
  }
}

template <Lanes kLanesAre, int... kIndex>
SlidingFunction pick(int64_t stride, int64_t taps,
                     std::integer_sequence<int, kIndex...> /*indices*/) {
  static constexpr std::array kTable{
      &multiply<kLanesAre, kIndex / kMaxTaps + 1, kIndex % kMaxTaps + 1>...};
  return kTable[(stride - 1) * kMaxTaps + taps - 1];
}

}  // namespace

SlidingFunction describe_sliding(Lanes lanes, int64_t stride, int64_t taps) {
  constexpr std::make_integer_sequence<int, 2 * kMaxTaps> kIndices;
  if (lanes == Lanes::kOwn) return pick<Lanes::kOwn>(stride, taps, kIndices);
  if (lanes == Lanes::kPermuted) return pick<Lanes::kPermuted>(stride, taps, kIndices);
  if (lanes == Lanes::kSummed) return pick<Lanes::kSummed>(stride, taps, kIndices);
  return pick<Lanes::kBroadcast>(stride, taps, kIndices);
}

int count_lanes() { return kLanes<float>; }

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {
namespace {

// A vector must not be wider than the channels are.
Isa isa_for(int64_t channels) { return narrowest_isa_for(channels / 8 * 8); }

}  // namespace

int sliding_lanes(int64_t channels) { return TREADLE_FOR_ISA(isa_for(channels), count_lanes)(); }

SlidingFunction sliding_function(int64_t channels, Lanes lanes, int64_t stride, int64_t taps) {
  return TREADLE_FOR_ISA(isa_for(channels), describe_sliding)(lanes, stride, taps);
}

}  // namespace treadle::simd
#endif
