// After a Relu, many channels are often zero in all the rows of a tile, which can then skip them.
#if defined(TREADLE_SIMD_LIVE_TERMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TREADLE_SIMD_LIVE_TERMS_INL_H
#undef TREADLE_SIMD_LIVE_TERMS_INL_H
#else
#define TREADLE_SIMD_LIVE_TERMS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {

// A bit for each of up to 64 consecutive terms that is not zero in some row. `start_of(row)` is
// where a row's first lies.
template <int kRows, class Starts>
HWY_INLINE uint64_t live_terms(const Starts& start_of, int64_t terms) {
  const hn::ScalableTag<float> d;
  uint64_t live = 0;
  const auto add = [&](int64_t k, const auto& read) TREADLE_INLINE {
    auto any = read(start_of(0) + k);
    unroll<kRows - 1>([&](int row)
                          TREADLE_INLINE { any = hn::Or(any, read(start_of(row + 1) + k)); });
    uint64_t bits = 0;
    hn::StoreMaskBits(d, hn::Not(any == hn::Zero(d)), reinterpret_cast<uint8_t*>(&bits));
    live |= bits << k;
  };
  int64_t k = 0;
  for (; k + kLanes<float> <= terms; k += kLanes<float>) {
    add(k, [&](const float* from) TREADLE_INLINE { return hn::LoadU(d, from); });
  }
  if (k < terms) {
    add(k, [&](const float* from) TREADLE_INLINE { return load_first(d, from, terms - k); });
  }
  return live;
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
