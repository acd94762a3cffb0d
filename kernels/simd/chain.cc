#include "kernels/simd/chain.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/chain.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd/dispatch.h"
#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr size_t kWidth = kLanes<float>;

// Enough to repay the jump to each action, and half of the 16 registers that AVX2 has.
constexpr int kMostVectors = 8;

// kVectors vectors of a row, from element `first` on. In a shorter block the last one may be
// partial.
template <int kVectors>
class Block {
 public:
  HWY_INLINE Block(void* const* places, size_t row, size_t first, size_t last_lanes)
      : places_(places), row_(row), first_(first), last_lanes_(last_lanes) {
    unroll<kVectors>([&](int i) TREADLE_INLINE { x_[i] = hn::Zero(D()); });
  }

  HWY_INLINE void apply(const Link& link) {
    using enum Link::Action;
    switch (link.action) {
      case kLoad: return combine(link, [](V, V y) TREADLE_INLINE { return y; });
      case kStore: return store(start_of(link));
      case kAdd: return combine(link, [](V x, V y) TREADLE_INLINE { return x + y; });
      case kMul: return combine(link, [](V x, V y) TREADLE_INLINE { return x * y; });
      case kSub: return combine(link, [](V x, V y) TREADLE_INLINE { return x - y; });
      case kSubFrom: return combine(link, [](V x, V y) TREADLE_INLINE { return y - x; });
      case kDiv: return combine(link, [](V x, V y) TREADLE_INLINE { return x / y; });
      case kDivInto: return combine(link, [](V x, V y) TREADLE_INLINE { return y / x; });
      case kMaximum: return combine(link, [](V x, V y) TREADLE_INLINE { return maximum(x, y); });
      case kMinimum: return combine(link, [](V x, V y) TREADLE_INLINE { return minimum(x, y); });
      case kNeg: return change([](V x) TREADLE_INLINE { return hn::Neg(x); });
      case kSquare: return change([](V x) TREADLE_INLINE { return x * x; });
      case kRsqrt: return change([](V x) TREADLE_INLINE { return hn::Set(D(), 1) / hn::Sqrt(x); });
      case kAbs: return change([](V x) TREADLE_INLINE { return hn::Abs(x); });
      case kRelu6:
        change([](V x) TREADLE_INLINE { return at_most(x, hn::Set(D(), 6)); });
        [[fallthrough]];
      case kRelu: return change([](V x) TREADLE_INLINE { return at_least(x, hn::Zero(D())); });
    }
  }

 private:
  static constexpr bool is_whole(int vector) {
    return kVectors == kMostVectors || vector + 1 < kVectors;
  }

  HWY_INLINE float* start_of(const Link& link) const {
    return static_cast<float*>(places_[link.operand]) + row_ * link.pitch + first_;
  }

  template <class F>
  HWY_INLINE void change(const F& f) {
    unroll<kVectors>([&](int i) TREADLE_INLINE { x_[i] = f(x_[i]); });
  }

  template <class F>
  HWY_INLINE void combine(const Link& link, const F& f) {
    if (link.is_scalar) {
      const V y = hn::Set(D(), *static_cast<const float*>(places_[link.operand]));
      return change([&](V x) TREADLE_INLINE { return f(x, y); });
    }
    const float* const operand = start_of(link);
    if (link.rows_ahead > 0) {
      const float* const ahead = operand + int64_t{link.rows_ahead} * link.pitch;
      unroll<(kVectors * kWidth + 15) / 16>(
          [&](int line) TREADLE_INLINE { __builtin_prefetch(ahead + 16 * line); });
    }
    unroll<kVectors>([&](int i) TREADLE_INLINE {
      const float* from = operand + i * kWidth;
      x_[i] = f(x_[i], is_whole(i) ? hn::LoadU(D(), from) : load_first(D(), from, last_lanes_));
    });
  }

  HWY_INLINE void store(float* to) const {
    unroll<kVectors>([&](int i) TREADLE_INLINE {
      if (is_whole(i)) return hn::StoreU(x_[i], D(), to + i * kWidth);
      store_first(x_[i], D(), to + i * kWidth, last_lanes_);
    });
  }

  void* const* places_;
  size_t row_;
  size_t first_;
  size_t last_lanes_;
  V x_[kVectors];
};

// Returns the first element of the next block.
template <int kVectors>
HWY_INLINE size_t run_block(std::span<const Link> links, void* const* places, size_t row,
                            size_t first, size_t count) {
  Block<kVectors> block(places, row, first,
                        std::min(kWidth, count - first - (kVectors - 1) * kWidth));
  for (const Link& link : links) block.apply(link);
  return first + kVectors * kWidth;
}

}  // namespace

void chain(std::span<const Link> links, void* const* places, size_t rows, size_t count) {
  for (size_t row = 0; row < rows; ++row) {
    size_t i = 0;
    while (i + kMostVectors * kWidth <= count) {
      i = run_block<kMostVectors>(links, places, row, i, count);
    }
    while (i + 3 * kWidth < count) i = run_block<4>(links, places, row, i, count);
    if (i + kWidth < count) i = run_block<2>(links, places, row, i, count);
    if (i < count) run_block<1>(links, places, row, i, count);
  }
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

Chain find_chain() { return TREADLE_FOR_ACTIVE_ISA(chain); }

}  // namespace treadle::simd
#endif
