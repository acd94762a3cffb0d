#include "kernels/simd/magnitudes.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/magnitudes.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
using Quad = hn::Full128<float>;
constexpr int64_t kWidth = kLanes<float>;

HWY_INLINE V all(float value) { return hn::Set(D(), value); }
HWY_INLINE V load(const float* from) { return hn::LoadU(D(), from); }
HWY_INLINE void store(V v, float* to) { hn::StoreU(v, D(), to); }
HWY_INLINE void add_to(V v, float* to) { store(load(to) + v, to); }

// From a tensor, which has `left` floats from here on.
HWY_INLINE V load_within(const float* from, int64_t left) {
  return left >= kWidth ? load(from) : load_first(D(), from, left);
}

template <class Tag>
HWY_INLINE hn::Vec<Quad> add_quads(Tag /*d*/, hn::Vec<Tag> v) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return v;
  } else {
    const hn::Half<Tag> half;
    return add_quads(half, hn::LowerHalf(half, v) + hn::UpperHalf(half, v));
  }
}

// Lane i is the sum of the lanes of v[i].
HWY_INLINE hn::Vec<Quad> sum_lanes_of_four(const V* v) {
  const auto merge = [](V a, V b) TREADLE_INLINE {
    return hn::InterleaveLower(D(), a, b) + hn::InterleaveUpper(D(), a, b);
  };
  return add_quads(D(), merge(merge(v[0], v[2]), merge(v[1], v[3])));
}

template <int kParts>
HWY_INLINE void sum_runs_of_parts(const RunSums& runs) {
  // This is the first to read a layer's source, which is often too large for any cache.
  constexpr int64_t kAhead = 1024;
  const RunSums r = runs;  // which no store can change
  for (int64_t first = 0; first < r.count; first += 4) {
    V sums[4];
    V squares[4];
    unroll<4>([&](int i) TREADLE_INLINE { sums[i] = squares[i] = all(0); });
    unroll<kParts>([&](int part) TREADLE_INLINE {
      const int64_t length = r.parts[part].length;
      const int64_t whole = length - length % kWidth;
      const float* const scales = r.scales + part * r.parts[0].length;
      const float* run[4];
      unroll<4>([&](int i) TREADLE_INLINE {
        run[i] = r.parts[part].values + std::min(first + i, r.count - 1) * length;
      });
      const auto add = [&](int64_t at, const auto& read) TREADLE_INLINE {
        unroll<(kWidth + 3) / 4>([&](int line) TREADLE_INLINE {
          __builtin_prefetch(run[0] + kAhead + 4 * at + 16 * line, 0, 2);
        });
        const V scale = read(scales + at);
        unroll<4>([&](int i) TREADLE_INLINE {
          const V magnitude = hn::Abs(read(run[i] + at)) * scale;
          sums[i] += magnitude;
          squares[i] = hn::MulAdd(magnitude, magnitude, squares[i]);
        });
      };
      for (int64_t at = 0; at < whole; at += kWidth) {
        add(at, [](const float* from) TREADLE_INLINE { return load(from); });
      }
      if (whole < length) {
        add(whole, [&](const float* from)
                       TREADLE_INLINE { return load_first(D(), from, length - whole); });
      }
    });
    // This outweighs every square that has underflowed.
    const auto sum = sum_lanes_of_four(sums);
    const auto least = hn::IfThenElseZero(sum > hn::Zero(Quad()), hn::Set(Quad(), 1e-30F));
    hn::StoreU(sum, Quad(), r.sums + first);
    hn::StoreU(sum_lanes_of_four(squares) + least, Quad(), r.squares + first);
  }
}

void sum_runs(const RunSums& runs) {
  runs.parts[1].length > 0 ? sum_runs_of_parts<2>(runs) : sum_runs_of_parts<1>(runs);
}

void mix_lines(std::span<const float* const> lines, const float* weights, int64_t length,
               float* to) {
  for (int64_t at = 0; at < length; at += kWidth) {
    V sum = all(0);
    for (size_t i = 0; i < lines.size(); ++i) {
      sum = hn::MulAdd(load(lines[i] + at), all(weights[i]), sum);
    }
    store(sum, to + at);
  }
}

int64_t check_windows(const WindowCheck& check, int32_t* failed) {
  const WindowCheck c = check;
  const MagnitudeFloor& floor = c.floor;
  const int64_t reach = (c.windows - 1) / kWidth * kWidth + kWidth + c.taps - 1;
  float* const squares = c.work + reach + kWidth;
  for (int64_t at = 0; at < reach; at += kWidth) {
    V s1 = all(0);
    V s2 = all(0);
    for (const float* line : c.lines) {
      s1 += load(line + at);
      s2 += load(line + c.squares + at);
    }
    store(s1, c.work + at);
    store(s2, squares + at);
  }

  int64_t count = 0;
  for (int64_t at = 0; at < c.windows; at += kWidth) {
    V s1 = all(0);
    V s2 = all(0);
    for (int64_t tap = 0; tap < c.taps; ++tap) {
      s1 += load(c.work + at + tap);
      s2 += load(squares + at + tap);
    }
    // Each comparison is false for NaN, and for a need that is infinite.
    const V need = load(c.needs + at) * all(c.factor);
    const V room = hn::MulSub(s1, all(floor.mean), need);
    const auto has_room = [&](V squared, float factor) TREADLE_INLINE {
      return hn::And(room > all(0), squared * all(factor * factor) < room * room);
    };
    // The extra is more than rounding can take from this difference of nearly equal numbers.
    const V spread = hn::NegMulAdd(s1, s1, s2 * all(floor.terms * 1.001F));
    const auto likely = hn::And(has_room(s2, floor.margin), need < s1 * all(floor.cap));
    const auto certain = hn::And(spread >= all(0), has_room(spread, floor.deviation));
    const auto passes = hn::Or(need == all(0), hn::Or(likely, certain));
    if (HWY_LIKELY(hn::AllTrue(D(), passes))) continue;
    HWY_ALIGN float verdicts[kWidth];
    store(hn::IfThenElseZero(passes, all(1)), verdicts);
    for (int64_t i = 0; i < std::min(kWidth, c.windows - at); ++i) {
      failed[count] = static_cast<int32_t>(at + i);
      count += verdicts[i] == 0 ? 1 : 0;
    }
  }
  return count;
}

bool any_in_fixed_point(const Kernels& kernels) {
  const auto [weights, taps, stride, targets] = kernels;
  for (int64_t at = 0; at < targets; at += kWidth) {
    V fixed = all(0);
    V others = all(0);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const V scaled = load_within(weights + tap * stride + at, targets - at) * all(256);
      const auto is_whole = scaled == hn::Floor(scaled);
      fixed += hn::IfThenElseZero(hn::And(is_whole, scaled != all(0)), all(1));
      others += hn::IfThenZeroElse(is_whole, all(1));
    }
    if (!hn::AllTrue(D(), fixed < hn::Max(others, all(1)))) return true;
  }
  return false;
}

// Squares are taken relative to the largest weight, so that none underflows.
void measure_kernels(const Kernels& kernels, float* norms) {
  const auto [weights, taps, stride, targets] = kernels;
  for (int64_t at = 0; at < targets; at += kWidth) {
    V largest = all(1e-37F);
    for (int64_t tap = 0; tap < taps; ++tap) {
      largest = hn::Max(largest, hn::Abs(load_within(weights + tap * stride + at, targets - at)));
    }
    const V scale = all(1) / largest;
    V squares = all(0);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const V weight = load_within(weights + tap * stride + at, targets - at) * scale;
      squares = hn::MulAdd(weight, weight, squares);
    }
    store(largest * hn::Sqrt(squares / all(static_cast<float>(taps))), norms + at);
  }
}

void sum_weights(const Kernels& kernels, const float* norms, float source_scale,
                 const WeightSums& weight_sums) {
  constexpr float kTiny = 0.125F;  // of a kernel's root mean square
  const auto [weights, taps, stride, targets] = kernels;
  const WeightSums sums = weight_sums;
  for (int64_t at = 0; at < targets; at += kWidth) {
    const V scale = all(1) / load(sums.target_scales + at);
    const V tiny = load(norms + at) * all(kTiny / source_scale);
    V magnitudes = all(0);
    V shortfalls = all(0);
    V squares = all(0);
    V holes = all(0);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const V weight =
          load_within(weights + tap * stride + at, targets - at) * scale * all(1 / source_scale);
      holes += hn::IfThenElseZero(hn::Abs(weight) < tiny, all(1));
      const V shortfall = hn::Max(all(sums.level) - hn::Abs(weight), all(0));
      magnitudes += hn::Abs(weight);
      shortfalls += shortfall;
      squares = hn::MulAdd(shortfall, shortfall, squares);
      add_to(weight, sums.tap_sums + tap * sums.stride + at);
      add_to(hn::Abs(weight), sums.tap_magnitudes + tap * sums.stride + at);
    }
    add_to(shortfalls, sums.shortfalls + at);
    add_to(squares, sums.shortfall_squares + at);
    add_to(all(1) / magnitudes, sums.reciprocals + at);
    add_to(hn::IfThenElseZero(holes + holes > all(static_cast<float>(taps)), holes),
           sums.holes + at);
  }
}

void raise(const float* values, float factor, int64_t length, float* largest) {
  for (int64_t at = 0; at < length; at += kWidth) {
    store(hn::Max(load(largest + at), hn::Abs(load(values + at) * all(factor))), largest + at);
  }
}

// Four sums, to cover the latency of each.
void sum_squares(const float* values, int64_t rows, int64_t length, float* sums) {
  for (int64_t at = 0; at < length; at += kWidth) {
    V partial[4] = {all(0), all(0), all(0), all(0)};
    for (int64_t row = 0; row < rows; row += 4) {
      unroll<4>([&](int i) TREADLE_INLINE {
        const V value = load(values + (row + i) * length + at);
        partial[i] = hn::MulAdd(value, value, partial[i]);
      });
    }
    store(partial[0] + partial[1] + (partial[2] + partial[3]), sums + at);
  }
}

void copy(const float* from, int64_t length, float* to) {
  for (int64_t at = 0; at < length; at += kWidth) {
    store(hn::Abs(load_within(from + at, length - at)), to + at);
  }
}

bool certify(float* errors, float factor, const float* floors, const float* results,
             int64_t length) {
  bool all_done = true;
  for (int64_t at = 0; at < length; at += kWidth) {
    const V floor = load(floors + at);
    const V allowed = hn::Max(floor, hn::Abs(load_within(results + at, length - at))) * all(factor);
    const auto may_round = hn::Or(floor != hn::Floor(floor), floor > all(0x1p24F));
    const V error =
        hn::IfThenZeroElse(hn::And(load(errors + at) <= allowed, may_round), load(errors + at));
    store(error, errors + at);
    all_done = all_done && hn::AllTrue(D(), error == all(0));
  }
  return all_done;
}

}  // namespace

MagnitudeMicrokernels describe_magnitudes() {
  return {kWidth,           &sum_runs,    &mix_lines, &check_windows, &any_in_fixed_point,
          &measure_kernels, &sum_weights, &raise,     &sum_squares,   &copy,
          &certify};
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

MagnitudeMicrokernels magnitude_microkernels(int64_t length) {
  return TREADLE_FOR_ISA(narrowest_isa_for(length), describe_magnitudes)();
}

}  // namespace treadle::simd
#endif
