#include "kernels/simd/softmax.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/softmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd/dispatch.h"
#include "kernels/simd/math-inl.h"
#include "kernels/simd/matmul_pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kLanes<float>;
static_assert(kWidth <= SoftmaxRows::kLeastLong);

// Maxima may miss a NaN, as it reaches all of its row through the sum.
HWY_INLINE float largest_of(const float* row, int64_t length) {
  const auto at = [&](int64_t i) TREADLE_INLINE { return hn::LoadU(D(), row + i); };
  const int64_t last = length - kWidth;
  V largest = at(last);
  int64_t i = 0;
  for (; i + kWidth < last; i += 2 * kWidth) {
    largest = hn::Max(largest, hn::Max(at(i), at(i + kWidth)));
  }
  return hn::GetLane(hn::MaxOfLanes(D(), hn::Max(largest, at(std::min(i, last)))));
}

// The sum of exp(x - largest) over a row. With `kStores`, those terms are written to `to`.
template <bool kStores>
HWY_INLINE float sum_powers(const float* row, int64_t length, float largest, float* to) {
  constexpr int kVectors = 4;                        // at once, to hide their long chains
  constexpr int64_t kChain = 8 * kVectors * kWidth;  // whose rounding errors stay small
  const auto power_at = [&](int64_t i) TREADLE_INLINE {
    return exp_of_negative(D(), hn::LoadU(D(), row + i) - hn::Set(D(), largest));
  };
  const auto keep = [&](V power, int64_t i) TREADLE_INLINE {
    if constexpr (kStores) hn::StoreU(power, D(), to + i);
    return power;
  };
  // The last vector overlaps the one before, and so is computed before that is stored.
  const int64_t rest = length - kWidth;
  const V last = power_at(rest);
  V sum = hn::IfThenZeroElse(hn::FirstN(D(), -length & (kWidth - 1)), last);
  for (int64_t i = 0; i < rest;) {
    const int64_t end = std::min(rest, i + kChain);
    V part = hn::Zero(D());
    for (; i + (kVectors - 1) * kWidth < end; i += kVectors * kWidth) {
      V powers[kVectors];
      unroll<kVectors>([&](int v) TREADLE_INLINE { powers[v] = power_at(i + v * kWidth); });
      unroll<kVectors>([&](int v) TREADLE_INLINE { part += keep(powers[v], i + v * kWidth); });
    }
    for (; i < end; i += kWidth) part += keep(power_at(i), i);
    sum += part;
  }
  keep(last, rest);
  return sum_lanes(D(), sum);
}

template <class Apply>
HWY_INLINE void map_row(const float* row, int64_t length, float* to, const Apply& apply) {
  const V last = apply(hn::LoadU(D(), row + length - kWidth));
#pragma GCC unroll 2
  for (int64_t i = 0; i < length - kWidth; i += kWidth) {
    hn::StoreU(apply(hn::LoadU(D(), row + i)), D(), to + i);
  }
  hn::StoreU(last, D(), to + length - kWidth);
}

// What a row's sum leaves to be done: a term to subtract, or a factor.
template <bool kLogarithm>
HWY_INLINE V normalizer(V sum) {
  return kLogarithm ? log(D(), sum) : hn::Set(D(), 1) / sum;
}

// Each pass covers all the rows, so that none waits for its own maximum or sum.
template <bool kLogarithm>
void along_rows(const SoftmaxRows& rows, const float* in, float* out, float* scratch) {
  const auto [count, length, logarithm] = rows;
  float* const maxima = scratch;
  float* const sums = scratch + rows.padded_count();
  for (int64_t r = 0; r < count; ++r) maxima[r] = largest_of(in + r * length, length);
  for (int64_t r = 0; r < count; ++r) {
    sums[r] = sum_powers<!kLogarithm>(in + r * length, length, maxima[r], out + r * length);
  }
  for (int64_t r = 0; r < count; r += kWidth) {
    hn::StoreU(normalizer<kLogarithm>(hn::LoadU(D(), sums + r)), D(), sums + r);
  }
  for (int64_t r = 0; r < count; ++r) {
    const V largest = hn::Set(D(), maxima[r]);
    const V norm = hn::Set(D(), sums[r]);
    map_row((kLogarithm ? in : out) + r * length, length, out + r * length,
            [&](V x) TREADLE_INLINE { return kLogarithm ? x - largest - norm : x * norm; });
  }
}

template <bool kLogarithm>
void across_rows(const SoftmaxRows& rows, const float* in, float* out, float* scratch) {
  const int64_t stride = rows.padded_count();
  const int64_t size = rows.length * stride;
  copy_transposed(in, rows.length, rows.length, rows.count, scratch, stride);
  for (float* first = scratch; first < scratch + rows.count; first += kWidth) {
    const auto at = [&](int64_t i) TREADLE_INLINE { return hn::LoadU(D(), first + i); };
    V largest = at(0);
    for (int64_t i = stride; i < size; i += stride) largest = hn::Max(largest, at(i));
    V sum = hn::Zero(D());
    for (int64_t i = 0; i < size; i += stride) {
      const V power = exp_of_negative(D(), at(i) - largest);
      hn::StoreU(kLogarithm ? at(i) - largest : power, D(), first + i);
      sum += power;
    }
    const V norm = normalizer<kLogarithm>(sum);
    for (int64_t i = 0; i < size; i += stride) {
      hn::StoreU(kLogarithm ? at(i) - norm : at(i) * norm, D(), first + i);
    }
  }
  copy_transposed(scratch, stride, rows.count, rows.length, out, rows.length);
}

void softmax(const SoftmaxRows& rows, const float* in, float* out, float* scratch) {
  if (rows.length < SoftmaxRows::kLeastLong) {
    (rows.logarithm ? across_rows<true> : across_rows<false>)(rows, in, out, scratch);
  } else {
    (rows.logarithm ? along_rows<true> : along_rows<false>)(rows, in, out, scratch);
  }
}

}  // namespace
}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

SoftmaxFunction softmax_function() { return TREADLE_FOR_ACTIVE_ISA(softmax); }

}  // namespace treadle::simd
#endif
