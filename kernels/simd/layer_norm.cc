#include "kernels/simd/layer_norm.h"

#include <algorithm>

#include "kernels/work/reductions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/layer_norm.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kLanes<float>;
static_assert(kWidth <= work::LayerNorm::kLeastLength);

// Rows are summed side by side, as each alone would wait for its own additions.
constexpr int kRows = 4;
using Four = hn::Full128<float>;

// Each row's mean of term(vector, row). Rows begin with the lanes that fill no whole vector.
template <class Term>
HWY_INLINE hn::Vec<Four> means(const float* const* rows, int64_t length, const Term& term) {
  constexpr int64_t kChain = 32 * kWidth;  // short enough for its rounding errors to stay small
  const auto at = [&](int r, int64_t i)
                      TREADLE_INLINE { return term(hn::LoadU(D(), rows[r] + i), r); };
  V sums[kRows];
  const auto in_front = hn::FirstN(D(), length % kWidth);
  unroll<kRows>([&](int r) TREADLE_INLINE { sums[r] = hn::IfThenElseZero(in_front, at(r, 0)); });
  for (int64_t i = length % kWidth; i < length;) {
    V parts[kRows];
    unroll<kRows>([&](int r) TREADLE_INLINE { parts[r] = at(r, i); });
    const int64_t end = std::min(length, i + kChain);
    for (i += kWidth; i < end; i += kWidth) {
      unroll<kRows>([&](int r) TREADLE_INLINE { parts[r] += at(r, i); });
    }
    unroll<kRows>([&](int r) TREADLE_INLINE { sums[r] += parts[r]; });
  }
  const auto merge = [](auto d, auto low, auto high) TREADLE_INLINE {
    return hn::ConcatEven(d, high, low) + hn::ConcatOdd(d, high, low);
  };
  hn::Vec<Four> quads[kRows];
  unroll<kRows>([&](int r) TREADLE_INLINE { quads[r] = sum_halves<kRows>(D(), sums[r]); });
  return merge(Four(), merge(Four(), quads[0], quads[1]), merge(Four(), quads[2], quads[3])) /
         hn::Set(Four(), static_cast<float>(length));
}

// The last vector overlaps the one before, and so is computed before that is stored.
HWY_INLINE void scale_row(const LayerNormRows& rows, int64_t row, float mean, float inverse) {
  const auto [count, length, centres, epsilon, in, row_scale, row_offset, scale, offset, out] =
      rows;
  const V factor = hn::Set(D(), row_scale != nullptr ? inverse * row_scale[row] : inverse);
  const V shift = hn::Set(D(), row_offset != nullptr ? row_offset[row] : -0.0F);
  const float* from = in + row * length;
  float* to = out + row * length;
  const auto map_row = [&, length = length](const auto& finish) TREADLE_INLINE {
    const auto at = [&](int64_t i) TREADLE_INLINE {
      return finish(hn::MulAdd(hn::LoadU(D(), from + i) - hn::Set(D(), mean), factor, shift), i);
    };
    const V last = at(length - kWidth);
    for (int64_t i = 0; i < length - kWidth; i += kWidth) hn::StoreU(at(i), D(), to + i);
    hn::StoreU(last, D(), to + length - kWidth);
  };
  if (scale == nullptr) return map_row([](V y, int64_t) TREADLE_INLINE { return y; });
  if (offset == nullptr) {
    return map_row([scale = scale](V y, int64_t i)
                       TREADLE_INLINE { return y * hn::LoadU(D(), scale + i); });
  }
  map_row([scale = scale, offset = offset](V y, int64_t i) TREADLE_INLINE {
    return hn::MulAdd(y, hn::LoadU(D(), scale + i), hn::LoadU(D(), offset + i));
  });
}

// Each pass covers several groups of rows, so that one's roots and quotients overlap the next's
// sums.
void layer_norm(const LayerNormRows& rows) {
  constexpr int64_t kMostRows = 16;
  const int64_t batch = rows.length <= 256 ? kMostRows : kRows;
  for (int64_t first = 0; first < rows.count; first += batch) {
    const int64_t count = std::min(batch, rows.count - first);
    const float* starts[kMostRows];
    for (int64_t r = 0; r < batch; ++r) {
      starts[r] = rows.in + (first + std::min(r, count - 1)) * rows.length;
    }
    HWY_ALIGN float mean[kMostRows] = {};
    HWY_ALIGN float inverse[kMostRows];
    for (int64_t r = 0; rows.centres && r < count; r += kRows) {
      const auto plain = [](V x, int) TREADLE_INLINE { return x; };
      hn::Store(means(starts + r, rows.length, plain), Four(), mean + r);
    }
    for (int64_t r = 0; r < count; r += kRows) {
      const auto squared = [&](V x, int row) TREADLE_INLINE {
        const V centred = x - hn::Set(D(), mean[r + row]);
        return centred * centred;
      };
      const auto variance = means(starts + r, rows.length, squared);
      hn::Store(hn::Set(Four(), 1) / hn::Sqrt(variance + hn::Set(Four(), rows.epsilon)), Four(),
                inverse + r);
    }
    for (int64_t r = 0; r < count; ++r) scale_row(rows, first + r, mean[r], inverse[r]);
  }
}

}  // namespace
}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

LayerNormFunction layer_norm_function() { return TREADLE_FOR_ACTIVE_ISA(layer_norm); }

}  // namespace treadle::simd
#endif
