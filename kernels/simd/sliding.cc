#include "kernels/simd/sliding.h"

#include <array>
#include <type_traits>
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

// The first divides the widths of most networks for images. The second hides the latency of a
// multiply-add better.
constexpr std::array kTilePositions{7, kRegisters == 32 ? 16 : 8};
// The commonest depthwise filters do so little for each position that idle ones count.
// With 16 registers, no wider tile is faster.
constexpr std::array kMorePositions{5, kRegisters == 32 ? 14 : 5};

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
class GroupShuffle {
 public:
  explicit HWY_INLINE GroupShuffle(int group_sources)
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

template <Lanes kLanesAre, int kStride, int kTaps, int kPositions>
struct SlidingTile : Tile<float, kPositions, 1, PlaceFor<kLanesAre>> {
  static constexpr int kSources = (kPositions - 1) * kStride + kTaps;

  // Each source position is loaded once and meets all of the taps, unless it has no bit in
  // `present`.
  template <bool kAllPresent>
  HWY_INLINE void slide(const float* source, int64_t step, const float* weights, uint64_t present,
                        const GroupShuffle& permute) {
    V taps[kTaps];
    unroll<kTaps>([&](int tap)
                      TREADLE_INLINE { taps[tap] = hn::Load(D(), weights + tap * kWidth); });
    // These keep the compiler from working out each address and each bit before the loops.
    asm volatile("" : "+r"(present));
    unroll<kSources>([&](int position) TREADLE_INLINE {
      if (kAllPresent || HWY_LIKELY((present >> position & 1) != 0)) {
        V x = kLanesAre == Lanes::kBroadcast ? hn::Set(D(), *source) : hn::LoadU(D(), source);
        if constexpr (kLanesAre == Lanes::kPermuted) x = permute(x);
        x = in_register(x);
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

HWY_INLINE void fetch(SlidingBlock::Ahead& ahead) {
  for (int64_t i = 0; i < ahead.lines; ++i, ahead.next += 16) __builtin_prefetch(ahead.next, 0, 2);
}

template <Lanes kLanesAre, int kStride, int kTaps, int kPositions>
void multiply(const SlidingBlock& block) {
  using Sums = SlidingTile<kLanesAre, kStride, kTaps, kPositions>;
  constexpr uint64_t kAll = (uint64_t{1} << Sums::kSources) - 1;
  SlidingBlock b = block;  // which no store can change
  const int sources = kLanesAre == Lanes::kOwn ? 1 : b.group_sources;
  for (const auto [source_channel, channel] : b.vectors) {
    for (const SlidingBlock::Tile& tile : b.tiles) {
      const float* origin = b.source + source_channel + tile.source;
      const uint64_t present = tile.present;
      for (const SlidingBlock::Line& line : b.lines) {
        if (b.target_ahead.lines > 0) {
          fetch(b.source_ahead);
          fetch(b.target_ahead);
        }
        Sums sums;
        sums.clear();
        const auto add_runs = [&](auto all_present) TREADLE_INLINE {
          for (const SlidingBlock::Run* run = line.begin; run != line.end; ++run) {
            const float* source = origin + run->source;
            const float* weights = b.weights + run->weights;
            GroupShuffle permute(sources);
            int left = sources;
            do {
              sums.template slide<all_present>(source, b.position_stride, weights, present,
                                               permute);
              source += kLanesAre == Lanes::kBroadcast ? 1
                        : kLanesAre == Lanes::kSummed  ? kWidth
                                                       : 0;
              weights += b.source_stride;
              permute.advance();
            } while (--left > 0);
          }
        };
        present == kAll ? add_runs(std::true_type()) : add_runs(std::false_type());
        if constexpr (kLanesAre == Lanes::kSummed) {
          sums.for_each([](V& sum, int, int)
                            TREADLE_INLINE { sum = hn::Set(D(), sum_lanes(D(), sum)); });
        }
        const PlaceFor<kLanesAre> place{line.target + channel, tile.targets.data(), channel};
        if (HWY_UNLIKELY(b.accumulate)) sums.add(b.target, place);
        sums.apply(*b.epilogue, b.operands, place);
        sums.store(b.target, place);
      }
    }
    b.weights += b.vector_stride;
  }
}

template <int... kIndex>
constexpr auto form_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{&multiply<static_cast<Lanes>(kIndex / 16), kIndex / 8 % 2 + 1,
                              kIndex / 2 % 4 * 2 + 1, kTilePositions[kIndex % 2]>...};
}

SlidingMicrokernels::Function find(const SlidingForm& form) {
  static constexpr auto kForms = form_table(std::make_integer_sequence<int, 4 * 16>());
  static constexpr std::array kMoreForms{&multiply<Lanes::kOwn, 1, 3, kMorePositions[0]>,
                                         &multiply<Lanes::kOwn, 1, 3, kMorePositions[1]>,
                                         &multiply<Lanes::kOwn, 2, 3, kMorePositions[0]>,
                                         &multiply<Lanes::kOwn, 2, 3, kMorePositions[1]>};
  for (int i = 0; i < 2; ++i) {
    if (form.positions == kMorePositions[i]) return kMoreForms[(form.stride - 1) * 2 + i];
  }
  return kForms[static_cast<int64_t>(form.lanes) * 16 + (form.stride - 1) * 8 + form.taps / 2 * 2 +
                (form.positions == kTilePositions[0] ? 0 : 1)];
}

}  // namespace

SlidingMicrokernels describe_sliding() {
  return {kLanes<float>, kTilePositions, kMorePositions, find};
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

// A vector must not be wider than the channels are.
SlidingMicrokernels sliding_microkernels(int64_t channels) {
  return TREADLE_FOR_ISA(narrowest_isa_for(channels / 8 * 8), describe_sliding)();
}

}  // namespace treadle::simd
#endif
