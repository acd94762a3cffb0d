#include "kernels/simd/reduce.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "graph/base/interval.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/reduce.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "kernels/simd/bounded-inl.h"
#include "kernels/simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

template <class T, Reducer kReducer>
class Reduction {
 public:
  // For a stride of 1. A vector's worth of rows are reduced across their lanes together, so a short
  // row costs a load and about one merge().
  static void rows(const ReduceBlock& block, const void* in, void* out) {
    const T* const end = static_cast<const T*>(in) + block.count * block.length;
    for (int64_t first = 0; first < block.count; first += kWidth) {
      const int64_t count = std::min(kWidth, block.count - first);
      const T* const row = static_cast<const T*>(in) + first * block.length;
      V partials[kWidth];
      auto [live, lanes] = load_rows(row, end, count, block.length, partials);
      for (; lanes > 1; lanes /= 2, live = (live + 1) / 2) {
        for (int64_t i = 0; i < live; i += 2) {
          partials[i / 2] = merge(partials[i], partials[std::min(i + 1, live - 1)]);
        }
      }
      T* const to = static_cast<T*>(out) + first;
      store_before(divided(partials[0], block.divisor), D(), to, to + count);
    }
  }

  // For any other stride.
  static void columns(const ReduceBlock& block, const void* in, void* out) {
    const T* from = static_cast<const T*>(in);
    T* to = static_cast<T*>(out);
    const auto [count, length, stride, width, divisor] = block;
    if (width > kMaxNarrow || stride != width || length < 8 * kJoined) {
      return reduce_bands(block, from, to);
    }
    // Narrow rows would leave lanes idle and make long chains, so several are taken for one row.
    const int64_t left = length % kJoined;
    for (int64_t i = 0; i < count; ++i, from += length * width, to += width) {
      T rest[2 * kJoined * kMaxNarrow];
      reduce_bands({1, length / kJoined, kJoined * width, kJoined * width}, from, rest);
      std::memcpy(rest + kJoined * width, from + (length - left) * width, left * width * sizeof(T));
      reduce_bands({1, kJoined + left, width, width, divisor}, rest, to);
    }
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using Limits = std::numeric_limits<T>;

  static constexpr int64_t kWidth = kLanes<T>;
  static constexpr int64_t kMaxWidth = kMaxReduceBytes / sizeof(T);
  static constexpr int64_t kMaxNarrow = 32;
  static constexpr int64_t kJoined = std::max<int64_t>(kWidth, 16);
  static constexpr int64_t kShortRow = 32 * kWidth;  // one chain of additions is accurate enough
  static constexpr int64_t kBand = 8;                // rows read side by side

  static HWY_INLINE V identity() {
    constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    if constexpr (kReducer == Reducer::kMax) return hn::Set(D(), kLowest);
    if constexpr (kReducer == Reducer::kMin) return hn::Set(D(), kHighest);
    return hn::Set(D(), kReducer == Reducer::kMul ? 1 : 0);
  }

  static HWY_INLINE V combine(V a, V b) {
    if constexpr (kReducer == Reducer::kAdd) {
      return hn::Add(a, b);
    } else if constexpr (kReducer == Reducer::kMul) {
      return hn::Mul(a, b);
    } else if constexpr (std::is_integral_v<T>) {
      return kReducer == Reducer::kMax ? hn::Max(a, b) : hn::Min(a, b);
    } else {
      return hn::IfThenElse(hn::Eq(b, b),
                            kReducer == Reducer::kMax ? at_least(a, b) : at_most(a, b), b);
    }
  }

  // Combines neighbouring lanes: those of `low` give the lower half of the result.
  static HWY_INLINE V merge(V low, V high) {
    return combine(hn::ConcatEven(D(), high, low), hn::ConcatOdd(D(), high, low));
  }

  static HWY_INLINE V divided(V v, double divisor) {
    if constexpr (kReducer == Reducer::kAdd && std::is_floating_point_v<T>) {
      if (divisor != 1) return hn::Div(v, hn::Set(D(), static_cast<T>(divisor)));
    }
    return v;
  }

  // `size` is a multiple of kWidth.
  static HWY_INLINE V reduce_vectors(const T* from, int64_t size, V partial) {
    const auto at = [&](int64_t i) TREADLE_INLINE { return hn::LoadU(D(), from + i * kWidth); };
    while (size >= 4 * kWidth) {
      V part = identity();  // a short chain, whose rounding errors stay small
      for (int step = 0; step < 32 && size >= 4 * kWidth;
           ++step, size -= 4 * kWidth, from += 4 * kWidth) {
        part = combine(part, combine(combine(at(0), at(1)), combine(at(2), at(3))));
      }
      partial = combine(partial, part);
    }
    for (; size > 0; size -= kWidth, from += kWidth) partial = combine(partial, at(0));
    return partial;
  }

  // Up to four short rows, side by side in one vector. They are read at once, as each alone would
  // wait for its own sum. Unless they are a vector long, as much must be readable from each.
  static HWY_INLINE V reduce_four(const T* first, int64_t count, int64_t length) {
    const int64_t rest = (length - 1) % kWidth + 1;
    const auto in_front = hn::FirstN(D(), rest);
    const T* rows[4];
    V sums[4];
    unroll<4>([&](int r) TREADLE_INLINE {
      rows[r] = first + std::min<int64_t>(r, count - 1) * length;
      sums[r] = hn::IfThenElse(in_front, hn::LoadU(D(), rows[r]), identity());
    });
    for (int64_t i = rest; i < length; i += kWidth) {
      unroll<4>([&](int r)
                    TREADLE_INLINE { sums[r] = combine(sums[r], hn::LoadU(D(), rows[r] + i)); });
    }
    return merge(merge(sums[0], sums[1]), merge(sums[2], sums[3]));
  }

  // Rows on their way to one lane each: they lie side by side in `live` vectors, `lanes` wide.
  struct Progress {
    int64_t live;
    int64_t lanes;
  };

  static HWY_INLINE Progress load_rows(const T* row, const T* end, int64_t count, int64_t length,
                                       V* partials) {
    const int64_t whole = (length - 1) / kWidth * kWidth;
    const auto in_tail = hn::FirstN(D(), length - whole);
    const bool roomy = end - row >= kWidth * length + kWidth;
    if (roomy && length < kWidth &&
        std::has_single_bit(static_cast<uint64_t>(length))) {  // then they lie so already
      for (int64_t i = 0; i < length; ++i) partials[i] = hn::LoadU(D(), row + i * kWidth);
      return {length, length};
    }
    if (length <= kShortRow && kWidth >= 4 && (roomy || length >= kWidth)) {
      for (int64_t r = 0; r < count; r += 4) {
        partials[r / 4] = reduce_four(row + r * length, std::min<int64_t>(count - r, 4), length);
      }
      return {ceil_div(count, 4), kWidth / 4};
    }
    for (int64_t r = 0; r < count; ++r, row += length) {
      const V tail = hn::IfThenElse(in_tail, load_before(D(), row + whole, end), identity());
      partials[r] = reduce_vectors(row, whole, tail);
    }
    return {count, kWidth};
  }

  // Reducing each band on its own also keeps the chains of rounding errors short.
  static HWY_NOINLINE void reduce_bands(const ReduceBlock& block, const T* in, T* out) {
    const auto [count, length, stride, width, divisor] = block;
    const T* const in_end = in + (count * length - 1) * stride + width;
    const T* const out_end = out + count * width;
    HWY_ALIGN T above[kMaxWidth];
    // Memory arrives fastest in the order that it lies in, so a dense band is asked for that way.
    const int64_t ahead_stride = stride == width ? kWidth : stride;
    const int64_t ahead_step = stride == width ? kBand : 1;
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t top = 0; top < length; top += kBand) {
        const int64_t height = std::min(kBand, length - top);
        const T* const band = in + (i * length + top) * stride;
        const int64_t reach = (kBand - 1) * stride + width + kWidth;
        const bool roomy = height == kBand && in_end - band >= reach;
        // Rows that share a page, read side by side, would confuse the CPU's own prefetcher.
        const T* const next =
            in_end - band >= kBand * stride + reach ? band + kBand * stride : band;
        for (int64_t c = 0; c < width; c += kWidth) {
          V partial = identity();
          if (roomy) {
            unroll<kBand>([&](int r) TREADLE_INLINE {
              hwy::Prefetch(next + r * ahead_stride + c * ahead_step);
              partial = combine(partial, hn::LoadU(D(), band + r * stride + c));
            });
          } else {
            for (int64_t r = 0; r < height; ++r) {
              partial = combine(partial, load_before(D(), band + r * stride + c, in_end));
            }
          }
          if (top > 0) partial = combine(hn::Load(D(), above + c), partial);
          if (top + height < length) {
            hn::Store(partial, D(), above + c);
          } else {
            store_before(divided(partial, divisor), D(), out + i * width + c, out_end);
          }
        }
      }
    }
  }
};

template <class T, Reducer kReducer>
ReduceFunction choose_by_stride(int64_t stride) {
  if constexpr (kReducer == Reducer::kMul && sizeof(T) == 1) {
    return nullptr;
  } else {
    return stride == 1 ? &Reduction<T, kReducer>::rows : &Reduction<T, kReducer>::columns;
  }
}

template <class T>
ReduceFunction choose_by_reducer(Reducer reducer, int64_t stride) {
  switch (reducer) {
    case Reducer::kAdd: return choose_by_stride<T, Reducer::kAdd>(stride);
    case Reducer::kMul: return choose_by_stride<T, Reducer::kMul>(stride);
    case Reducer::kMax: return choose_by_stride<T, Reducer::kMax>(stride);
    case Reducer::kMin: break;
  }
  return choose_by_stride<T, Reducer::kMin>(stride);
}

ReduceFunction choose_reduce(Reducer reducer, DType dtype, int64_t stride) {
  switch (dtype) {
    case DType::kFloat32: return choose_by_reducer<float>(reducer, stride);
    case DType::kFloat64: return choose_by_reducer<double>(reducer, stride);
    case DType::kInt32: return choose_by_reducer<int32_t>(reducer, stride);
    case DType::kInt64: return choose_by_reducer<int64_t>(reducer, stride);
    case DType::kBool:
    case DType::kUInt8: return choose_by_reducer<uint8_t>(reducer, stride);
    default: return nullptr;
  }
}

}  // namespace
}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

ReduceFunction reduce_function(Reducer reducer, DType dtype, int64_t stride) {
  return TREADLE_FOR_ACTIVE_ISA(choose_reduce)(reducer, dtype, stride);
}

}  // namespace treadle::simd
#endif
