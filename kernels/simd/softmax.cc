#include "kernels/simd/softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/softmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd/bounded-inl.h"
#include "kernels/simd/dispatch.h"
#include "kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kLanes<float>;

// out[r, c] = apply(in[r, c], per_row[r]). A row's last vector spills into the next row, which is
// written after it.
template <class Apply>
HWY_INLINE void map_rows(const SoftmaxRows& rows, const float* in, const float* in_end,
                         const float* per_row, float* out, const float* out_end,
                         const Apply& apply) {
  const int64_t count = rows.count;
  const int64_t length = rows.length;
  for (int64_t r = 0; r < count; ++r, in += length, out += length) {
    const V operand = hn::Set(D(), per_row[r]);
    int64_t c = 0;
    for (; c + 4 * kWidth <= length; c += 4 * kWidth) {
      unroll<4>([&](int v) TREADLE_INLINE {
        hn::StoreU(apply(hn::LoadU(D(), in + c + v * kWidth), operand), D(), out + c + v * kWidth);
      });
    }
    for (; c < length; c += kWidth) {
      store_before(apply(load_before(D(), in + c, in_end), operand), D(), out + c, out_end);
    }
  }
}

// Each pass covers all the rows, so that the costly ones fill their vectors however short a row is.
void softmax(const SoftmaxRows& rows, const float* in, float* out, float* scratch) {
  const int64_t size = rows.count * rows.length;
  float* const shifted = scratch;
  float* const powers = shifted + SoftmaxRows::padded(size);
  float* const per_row = powers + SoftmaxRows::padded(size);
  const ReduceBlock block{rows.count, rows.length};
  const auto subtract = [](V a, V b) TREADLE_INLINE { return hn::Sub(a, b); };
  const auto multiply = [](V a, V b) TREADLE_INLINE { return hn::Mul(a, b); };

  rows.max(block, in, per_row);
  map_rows(rows, in, in + size, per_row, shifted, powers, subtract);
  for (int64_t i = 0; i < size; i += kWidth) {
    hn::StoreU(exp_of_negative(D(), hn::LoadU(D(), shifted + i)), D(), powers + i);
  }
  rows.sum(block, powers, per_row);
  for (int64_t r = 0; r < rows.count; r += kWidth) {
    const V sum = hn::LoadU(D(), per_row + r);
    hn::StoreU(rows.logarithm ? log(D(), sum) : hn::Div(hn::Set(D(), 1), sum), D(), per_row + r);
  }
  if (rows.logarithm) {
    map_rows(rows, shifted, powers, per_row, out, out + size, subtract);
  } else {
    map_rows(rows, powers, per_row, per_row, out, out + size, multiply);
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
