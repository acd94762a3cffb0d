#include "kernels/simd/signed_sums.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/signed_sums.cc"
#include <hwy/foreach_target.h>  // IWYU pragma: keep

#include "kernels/simd/dispatch.h"
#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

template <class T, bool kSubtracts>
HWY_INLINE void add_rows(const SignedSum& sum) {
  const hn::ScalableTag<T> d;
  const SignedSum s = sum;  // which no store can change
  const auto combine = [](auto x, auto y) TREADLE_INLINE { return kSubtracts ? x - y : x + y; };
  for (int64_t row = 0; row < s.rows; ++row) {
    T* const to = static_cast<T*>(s.to) + row * s.to_stride;
    const T* const from = static_cast<const T*>(s.from) + row * s.from_stride;
    const T* const ahead =
        s.is_from_far ? from + s.rows * s.from_stride : to + s.rows * s.to_stride;
    int64_t i = 0;
    for (; i + kLanes<T> <= s.columns; i += kLanes<T>) {
      __builtin_prefetch(ahead + i, 0, 2);
      hn::StoreU(combine(hn::LoadU(d, to + i), hn::LoadU(d, from + i)), d, to + i);
    }
    if (const int64_t rest = s.columns - i; rest > 0) {
      store_first(combine(load_first(d, to + i, rest), load_first(d, from + i, rest)), d, to + i,
                  rest);
    }
  }
}

template <class T>
void add_signed(const SignedSum& sum) {
  sum.subtracts ? add_rows<T, true>(sum) : add_rows<T, false>(sum);
}

}  // namespace

SignedSumFunction signed_sum_for(DType dtype) {
  return dtype == DType::kInt64 ? add_signed<uint64_t> : add_signed<uint32_t>;
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

SignedSumFunction signed_sum_function(DType dtype) {
  return TREADLE_FOR_ACTIVE_ISA(signed_sum_for)(dtype);
}

}  // namespace treadle::simd
#endif
