#include "kernels/simd/fold.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/fold.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "kernels/simd/bounded-inl.h"
#include "kernels/simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

template <class T, Reducer kFold>
class Folder {
 public:
  // For a stride of 1. A vector's worth of rows are folded across their lanes together, so a short
  // row costs a load and about one merge().
  static void rows(const FoldBlock& block, const void* in, void* out) {
    const T* const end = static_cast<const T*>(in) + block.count * block.length;
    for (int64_t first = 0; first < block.count; first += kWidth) {
      const int64_t count = std::min(kWidth, block.count - first);
      const T* const row = static_cast<const T*>(in) + first * block.length;
      V folds[kWidth];
      auto [live, lanes] = load_rows(row, end, count, block.length, folds);
      for (; lanes > 1; lanes /= 2, live = (live + 1) / 2) {
        for (int64_t i = 0; i < live; i += 2) {
          folds[i / 2] = merge(folds[i], folds[std::min(i + 1, live - 1)]);
        }
      }
      T* const to = static_cast<T*>(out) + first;
      store_before(divided(folds[0], block.divisor), D(), to, to + count);
    }
  }

  // For any other stride.
  static void columns(const FoldBlock& block, const void* in, void* out) {
    const T* from = static_cast<const T*>(in);
    T* to = static_cast<T*>(out);
    const auto [count, length, stride, width, divisor] = block;
    if (width > kMaxNarrow || stride != width || length < 8 * kJoined) {
      return fold_bands(block, from, to);
    }
    // Narrow rows would leave lanes idle and make long chains, so several are taken for one row.
    const int64_t left = length % kJoined;
    for (int64_t i = 0; i < count; ++i, from += length * width, to += width) {
      T rest[2 * kJoined * kMaxNarrow];
      fold_bands({1, length / kJoined, kJoined * width, kJoined * width}, from, rest);
      std::memcpy(rest + kJoined * width, from + (length - left) * width, left * width * sizeof(T));
      fold_bands({1, kJoined + left, width, width, divisor}, rest, to);
    }
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using Limits = std::numeric_limits<T>;

  static constexpr int64_t kWidth = kLanes<T>;
  static constexpr int64_t kMaxWidth = kMaxFoldBytes / sizeof(T);
  static constexpr int64_t kMaxNarrow = 32;
  static constexpr int64_t kJoined = std::max<int64_t>(kWidth, 16);
  static constexpr int64_t kBand = 8;  // rows read side by side

  static HWY_INLINE V identity() {
    constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    if constexpr (kFold == Reducer::kMax) return hn::Set(D(), kLowest);
    if constexpr (kFold == Reducer::kMin) return hn::Set(D(), kHighest);
    return hn::Set(D(), kFold == Reducer::kMul ? 1 : 0);
  }

  static HWY_INLINE V combine(V a, V b) {
    if constexpr (kFold == Reducer::kAdd) {
      return hn::Add(a, b);
    } else if constexpr (kFold == Reducer::kMul) {
      return hn::Mul(a, b);
    } else if constexpr (std::is_integral_v<T>) {
      return kFold == Reducer::kMax ? hn::Max(a, b) : hn::Min(a, b);
    } else {
      return hn::IfThenElse(hn::Eq(b, b), kFold == Reducer::kMax ? at_least(a, b) : at_most(a, b),
                            b);
    }
  }

  // Combines neighbouring lanes: those of `low` give the lower half of the result.
  static HWY_INLINE V merge(V low, V high) {
    return combine(hn::ConcatEven(D(), high, low), hn::ConcatOdd(D(), high, low));
  }

  static HWY_INLINE V divided(V v, double divisor) {
    if constexpr (kFold == Reducer::kAdd && std::is_floating_point_v<T>) {
      if (divisor != 1) return hn::Div(v, hn::Set(D(), static_cast<T>(divisor)));
    }
    return v;
  }

  // `size` is a multiple of kWidth.
  static HWY_INLINE V fold_vectors(const T* from, int64_t size, V fold) {
    const auto at = [&](int64_t i) TREADLE_INLINE { return hn::LoadU(D(), from + i * kWidth); };
    while (size >= 4 * kWidth) {
      V part = identity();  // a short chain, whose rounding errors stay small
      for (int step = 0; step < 32 && size >= 4 * kWidth;
           ++step, size -= 4 * kWidth, from += 4 * kWidth) {
        part = combine(part, combine(combine(at(0), at(1)), combine(at(2), at(3))));
      }
      fold = combine(fold, part);
    }
    for (; size > 0; size -= kWidth, from += kWidth) fold = combine(fold, at(0));
    return fold;
  }

  // Rows on their way to one lane each: they lie side by side in `live` vectors, `lanes` wide.
  struct Progress {
    int64_t live;
    int64_t lanes;
  };

  static HWY_INLINE Progress load_rows(const T* row, const T* end, int64_t count, int64_t length,
                                       V* folds) {
    const int64_t whole = (length - 1) / kWidth * kWidth;
    const auto in_tail = hn::FirstN(D(), length - whole);
    const bool roomy = end - row >= kWidth * length + kWidth;
    if (roomy && length < kWidth &&
        std::has_single_bit(static_cast<uint64_t>(length))) {  // then they lie so already
      for (int64_t i = 0; i < length; ++i) folds[i] = hn::LoadU(D(), row + i * kWidth);
      return {length, length};
    }
    if (roomy && length <= 2 * kWidth &&
        kWidth >= 4) {  // short enough for the first merges to matter
      const auto at = [&](int64_t r) TREADLE_INLINE {
        const V tail =
            hn::IfThenElse(in_tail, hn::LoadU(D(), row + r * length + whole), identity());
        return whole == 0 ? tail : combine(tail, hn::LoadU(D(), row + r * length));
      };
      for (int64_t r = 0; r < kWidth; r += 4) {
        folds[r / 4] = merge(merge(at(r), at(r + 1)), merge(at(r + 2), at(r + 3)));
      }
      return {kWidth / 4, kWidth / 4};
    }
    for (int64_t r = 0; r < count; ++r, row += length) {
      const V tail = hn::IfThenElse(in_tail, load_before(D(), row + whole, end), identity());
      folds[r] = fold_vectors(row, whole, tail);
    }
    return {count, kWidth};
  }

  // Folding each band on its own also keeps the chains of rounding errors short.
  static HWY_NOINLINE void fold_bands(const FoldBlock& block, const T* in, T* out) {
    const auto [count, length, stride, width, divisor] = block;
    const T* const in_end = in + (count * length - 1) * stride + width;
    const T* const out_end = out + count * width;
    HWY_ALIGN T above[kMaxWidth];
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
          V fold = identity();
          if (roomy) {
            unroll<kBand>([&](int r) TREADLE_INLINE {
              hwy::Prefetch(next + r * stride + c);
              fold = combine(fold, hn::LoadU(D(), band + r * stride + c));
            });
          } else {
            for (int64_t r = 0; r < height; ++r) {
              fold = combine(fold, load_before(D(), band + r * stride + c, in_end));
            }
          }
          if (top > 0) fold = combine(hn::Load(D(), above + c), fold);
          if (top + height < length) {
            hn::Store(fold, D(), above + c);
          } else {
            store_before(divided(fold, divisor), D(), out + i * width + c, out_end);
          }
        }
      }
    }
  }
};

template <class T, Reducer kFold>
FoldFunction choose_by_stride(int64_t stride) {
  if constexpr (kFold == Reducer::kMul && sizeof(T) == 1) {
    return nullptr;
  } else {
    return stride == 1 ? &Folder<T, kFold>::rows : &Folder<T, kFold>::columns;
  }
}

template <class T>
FoldFunction choose_by_fold(Reducer fold, int64_t stride) {
  switch (fold) {
    case Reducer::kAdd: return choose_by_stride<T, Reducer::kAdd>(stride);
    case Reducer::kMul: return choose_by_stride<T, Reducer::kMul>(stride);
    case Reducer::kMax: return choose_by_stride<T, Reducer::kMax>(stride);
    case Reducer::kMin: break;
  }
  return choose_by_stride<T, Reducer::kMin>(stride);
}

FoldFunction choose_fold(Reducer fold, DType dtype, int64_t stride) {
  switch (dtype) {
    case DType::kFloat32: return choose_by_fold<float>(fold, stride);
    case DType::kFloat64: return choose_by_fold<double>(fold, stride);
    case DType::kInt32: return choose_by_fold<int32_t>(fold, stride);
    case DType::kInt64: return choose_by_fold<int64_t>(fold, stride);
    case DType::kBool:
    case DType::kUInt8: return choose_by_fold<uint8_t>(fold, stride);
    default: return nullptr;
  }
}

}  // namespace
}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

FoldFunction fold_function(Reducer fold, DType dtype, int64_t stride) {
  return TREADLE_FOR_ACTIVE_ISA(choose_fold)(fold, dtype, stride);
}

}  // namespace treadle::simd
#endif
