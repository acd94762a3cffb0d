#include "kernels/simd/pool.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/pool.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd/channels-inl.h"
#include "kernels/simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

// The source's pixels that one of the target combines, along one axis.
struct Span {
  int64_t offset;  // in elements
  int64_t count;   // in pixels
};

// Walks along one axis of the target. Spans are found as it goes, as a table of them could be
// larger than the tensor.
template <bool kForward>
class Cursor {
 public:
  // `stride` is the source's, in elements.
  Cursor(const WindowAxis& axis, int64_t stride, int64_t position)
      : axis_(axis), stride_(stride), position_(position) {
    if (!kForward && position > 0) {
      outputs_ =
          steps_within(axis.taps - 1 - axis.pad - position, axis.stride, axis.output, axis.taps);
    }
  }

  HWY_INLINE Span next() {
    const int64_t position = position_++;
    if constexpr (kForward) {
      const int64_t first = position * axis_.stride - axis_.pad;
      const int64_t begin = std::max<int64_t>(first, 0);
      return {begin * stride_, std::min(first + axis_.taps, axis_.input) - begin};
    }
    auto& [begin, end] = outputs_;
    while (end < axis_.output && end * axis_.stride - axis_.pad <= position) ++end;
    while (begin < end && begin * axis_.stride - axis_.pad + axis_.taps <= position) ++begin;
    return {begin * stride_, end - begin};
  }

 private:
  WindowAxis axis_;
  int64_t stride_;
  int64_t position_;
  Interval outputs_;  // whose windows hold the last position
};

// What becomes of one vector of the target while its box is visited. `from` and `to` are offsets in
// the source and the target.
template <Pooling kPooling, class D>
class Combiner {
 public:
  using V = hn::Vec<D>;
  using DI = hn::RebindToSigned<D>;

  struct State {
    V value;
    V other;  // an offset's bits, or for kRouteToTies the value to match
  };

  Combiner(const PoolWindows& windows, void* const* inputs, void* target)
      : source_(static_cast<const float*>(inputs[0])),
        choices_(kPooling >= Pooling::kRouteToArgMax ? static_cast<float*>(inputs[1]) : nullptr),
        original_(kPooling == Pooling::kRouteToTies ? static_cast<float*>(inputs[2]) : nullptr),
        target_(static_cast<float*>(target)),
        constant_(windows.constant) {}

  HWY_INLINE State start(int64_t from, int64_t to) const {
    const V zero = hn::Zero(D());
    if constexpr (kPooling == Pooling::kMax) return {hn::Set(D(), constant_), zero};
    if constexpr (kPooling == Pooling::kArgMax) return {hn::LoadU(D(), source_ + from), tag(from)};
    if constexpr (kPooling == Pooling::kRouteToArgMax) return {zero, tag(to)};
    if constexpr (kPooling == Pooling::kRouteToTies) return {zero, hn::LoadU(D(), original_ + to)};
    return {zero, zero};
  }

  HWY_INLINE void visit(State& state, int64_t from) const {
    const V x = hn::LoadU(D(), source_ + from);
    if constexpr (kPooling == Pooling::kMax) {
      state.value = at_least(state.value, x);
    } else if constexpr (kPooling == Pooling::kArgMax) {
      state.other = hn::IfThenElse(hn::Gt(x, state.value), tag(from), state.other);
      state.value = at_least(state.value, x);
    } else if constexpr (kPooling >= Pooling::kRouteToArgMax) {
      state.value = hn::Add(state.value, hn::IfThenElseZero(chosen(state.other, from), x));
    } else {
      state.value = hn::Add(state.value, x);
    }
  }

  HWY_INLINE void finish(const State& state, int64_t to, int64_t pixels) const {
    V result = kPooling == Pooling::kArgMax ? state.other : state.value;
    if constexpr (kPooling == Pooling::kAverage) {
      result = hn::Div(result, hn::Set(D(), static_cast<float>(pixels)));
    } else if constexpr (kPooling == Pooling::kScaledSum) {
      result = hn::Mul(result, hn::Set(D(), constant_));
    }
    hn::StoreU(result, D(), target_ + to);
  }

 private:
  // The offsets of a vector's lanes.
  static HWY_INLINE V tag(int64_t offset) {
    return hn::BitCast(D(),
                       hn::Add(hn::Iota(DI(), 0), hn::Set(DI(), static_cast<int32_t>(offset))));
  }

  HWY_INLINE auto chosen(V mine, int64_t from) const {
    const V choice = hn::LoadU(D(), choices_ + from);
    if constexpr (kPooling == Pooling::kRouteToTies) {
      return hn::Lt(hn::Abs(hn::Sub(mine, choice)), hn::Set(D(), kPoolTie));
    } else {
      return hn::RebindMask(D(), hn::Eq(hn::BitCast(DI(), mine), hn::BitCast(DI(), choice)));
    }
  }

  const float* source_;
  const float* choices_;
  const float* original_;
  float* target_;
  float constant_;
};

// What the pixels of one row of the target share.
struct Row {
  int64_t origin;  // of their windows' first row, in the source
  int64_t depth, plane_stride;
  int64_t height, row_stride;
  int64_t channels, first_channel, end_channel;
};

// Neighbours whose windows are equally wide go together: that spreads the cost of the short loops,
// and hides the latency of each sum.
template <int kPixels, Pooling kPooling, class D>
HWY_INLINE void pool_pixels(const Combiner<kPooling, D>& combiner, const Row& row,
                            const Span* spans, int64_t to) {
  const int64_t width = spans[0].count;
  int64_t offsets[kPixels];
  unroll<kPixels>([&](int p) TREADLE_INLINE { offsets[p] = spans[p].offset; });
  cover_channels(D(), row.first_channel, row.end_channel, [&](int64_t c) TREADLE_INLINE {
    typename Combiner<kPooling, D>::State states[kPixels];
    unroll<kPixels>([&](int p) TREADLE_INLINE {
      states[p] = combiner.start(row.origin + c + offsets[p], to + p * row.channels + c);
    });
    for (int64_t z = 0; z < row.depth; ++z) {
      for (int64_t y = 0; y < row.height; ++y) {
        int64_t from = row.origin + z * row.plane_stride + y * row.row_stride + c;
        for (int64_t x = 0; x < width; ++x, from += row.channels) {
          unroll<kPixels>([&](int p)
                              TREADLE_INLINE { combiner.visit(states[p], from + offsets[p]); });
        }
      }
    }
    unroll<kPixels>([&](int p) TREADLE_INLINE {
      combiner.finish(states[p], to + p * row.channels + c, row.depth * row.height * width);
    });
  });
}

template <Pooling kPooling, class D>
HWY_INLINE void pool_row(const Combiner<kPooling, D>& combiner, const Row& row, const Span* span,
                         const Span* end, int64_t to) {
  while (span != end) {
    const int64_t width = span->count;
    if (end - span >= 4 && span[1].count == width && span[2].count == width &&
        span[3].count == width) {
      pool_pixels<4>(combiner, row, span, to);
      span += 4;
      to += 4 * row.channels;
    } else {
      pool_pixels<1>(combiner, row, span++, to);
      to += row.channels;
    }
  }
}

template <Pooling kPooling>
struct Pool {
  template <class D>
  struct Loop {
    static void run(const PoolWindows& windows, const PoolPiece& piece, void* const* inputs,
                    void* target) {
      const Combiner<kPooling, D> combiner(windows, inputs, target);
      constexpr bool kForward = is_forward(kPooling);
      constexpr auto kTarget = kForward ? &WindowAxis::output : &WindowAxis::input;
      constexpr auto kSource = kForward ? &WindowAxis::input : &WindowAxis::output;
      const auto& [planes, rows, columns] = windows.window;
      const int64_t depth = planes.*kTarget;
      const int64_t height = rows.*kTarget;
      const int64_t width = columns.*kTarget;
      const int64_t row_stride = columns.*kSource * windows.channels;
      const int64_t plane_stride = rows.*kSource * row_stride;
      std::array<Span, 128> spans;
      Interval listed;  // their columns, which mostly are those of the next row too
      int64_t pixel = piece.first_pixel;
      int64_t x = pixel % width;
      int64_t y = pixel / width % height;
      int64_t z = pixel / width / height % depth;
      int64_t image = pixel / width / height / depth;
      while (pixel < piece.end_pixel) {
        const Span plane = Cursor<kForward>(planes, plane_stride, z).next();
        const Span line = Cursor<kForward>(rows, row_stride, y).next();
        const Row row{image * (planes.*kSource) * plane_stride + plane.offset + line.offset,
                      plane.count,
                      plane_stride,
                      line.count,
                      row_stride,
                      windows.channels,
                      piece.first_channel,
                      piece.end_channel};
        const int64_t count = std::min({width - x, piece.end_pixel - pixel, std::ssize(spans)});
        if (x != listed.begin || count > listed.size()) {
          Cursor<kForward> cursor(columns, windows.channels, x);
          for (int64_t i = 0; i < count; ++i) spans[i] = cursor.next();
          listed = {x, x + count};
        }
        pool_row(combiner, row, spans.data(), spans.data() + count, pixel * windows.channels);
        pixel += count;
        x += count;
        if (x < width) continue;
        x = 0;
        if (++y < height) continue;
        y = 0;
        if (++z < depth) continue;
        z = 0;
        ++image;
      }
    }
  };
};

template <Pooling kPooling, int kVectors, class D>
HWY_INLINE void combine_vectors(D d, const PoolRuns& runs, const float* source, float* target) {
  constexpr int64_t kWidth = hn::MaxLanes(D());
  const auto constant = hn::Set(d, runs.constant);
  hn::Vec<D> values[kVectors];
  unroll<kVectors>([&](int v) TREADLE_INLINE {
    values[v] = kPooling == Pooling::kMax ? constant : hn::Zero(d);
  });
  for (int64_t i = 0; i < runs.outer.count; ++i, source += runs.outer.stride) {
    const float* run = source;
    for (int64_t j = 0; j < runs.inner.count; ++j, run += runs.inner.stride) {
      unroll<kVectors>([&](int v) TREADLE_INLINE {
        const auto x = hn::LoadU(d, run + v * kWidth);
        values[v] = kPooling == Pooling::kMax ? at_least(values[v], x) : values[v] + x;
      });
    }
  }
  if (kPooling == Pooling::kAverage && runs.constant != 1) {
    unroll<kVectors>([&](int v) TREADLE_INLINE { values[v] = values[v] / constant; });
  }
  unroll<kVectors>([&](int v) TREADLE_INLINE { hn::StoreU(values[v], d, target + v * kWidth); });
}

// In steps of this many elements, or of fewer if the runs are shorter. The last step may overlap.
template <Pooling kPooling, int64_t kStep = int64_t{8} * kLanes<float>>
void combine(const PoolRuns& given, const float* source, float* target) {
  if constexpr (kStep > 1) {
    if (given.length < kStep) return combine<kPooling, kStep / 2>(given, source, target);
  }
  const PoolRuns runs = given;  // which no store can change
  const hn::CappedTag<float, kStep> d;
  const int64_t last = runs.length - kStep;
  for (int64_t i = 0;; i = std::min(i + kStep, last)) {
    combine_vectors<kPooling, kStep / hn::MaxLanes(d)>(d, runs, source + i, target + i);
    if (i == last) return;
  }
}

CombineFunction choose_combine(Pooling pooling) {
  return pooling == Pooling::kMax ? combine<Pooling::kMax> : combine<Pooling::kAverage>;
}

PoolFunction choose_pool(Pooling pooling, int64_t channels) {
  using enum Pooling;
  switch (pooling) {
    case kAverage: return fit_to_channels<Pool<kAverage>::Loop>(channels);
    case kScaledSum: return fit_to_channels<Pool<kScaledSum>::Loop>(channels);
    case kMax: return fit_to_channels<Pool<kMax>::Loop>(channels);
    case kArgMax: return fit_to_channels<Pool<kArgMax>::Loop>(channels);
    case kRouteToArgMax: return fit_to_channels<Pool<kRouteToArgMax>::Loop>(channels);
    case kRouteToTies: break;
  }
  return fit_to_channels<Pool<kRouteToTies>::Loop>(channels);
}

}  // namespace
}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

PoolFunction pool_function(Pooling pooling, int64_t channels) {
  return TREADLE_FOR_ACTIVE_ISA(choose_pool)(pooling, channels);
}

CombineFunction combine_function(Pooling pooling) {
  return TREADLE_FOR_ACTIVE_ISA(choose_combine)(pooling);
}

}  // namespace treadle::simd
#endif
