// Transposing small squares in registers.
#if defined(TREADLE_SIMD_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TREADLE_SIMD_TRANSPOSE_INL_H
#undef TREADLE_SIMD_TRANSPOSE_INL_H
#else
#define TREADLE_SIMD_TRANSPOSE_INL_H
#endif

#include <hwy/highway.h>

#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {

// Shuffles are cheap only within 16 bytes, so that is the side of a square.
template <class T>
inline constexpr int kSide = 16 / sizeof(T);

// Transposes a square in each 16 bytes of D, which lie side by side in the destination. Chunks are
// loaded and stored as bytes, since they need not be aligned to their size.
template <class D>
HWY_INLINE void transpose_squares(D d, const uint8_t* from, int64_t from_stride, uint8_t* to,
                                  int64_t to_stride) {
  constexpr int kRows = kSide<hn::TFromD<D>>;
  const hn::Repartition<uint8_t, D> bytes;
  const hn::Full128<uint8_t> side;
  hn::Vec<D> v[kRows];
  unroll<kRows>([&](int i) TREADLE_INLINE {
    const auto low = hn::LoadU(side, from + i * from_stride);
    if constexpr (hn::MaxLanes(D()) == kRows) {
      v[i] = hn::BitCast(d, low);
    } else {
      const auto high = hn::LoadU(side, from + (i + kRows) * from_stride);
      v[i] = hn::BitCast(d, hn::Combine(bytes, high, low));
    }
  });
  // A perfect shuffle rotates the bits of a chunk's number by one; log2(kRows) swap row and column.
  unroll<std::countr_zero(unsigned{kRows})>([&](int) TREADLE_INLINE {
    hn::Vec<D> shuffled[kRows];
    unroll<kRows / 2>([&](ptrdiff_t i) TREADLE_INLINE {
      shuffled[2 * i] = hn::InterleaveLower(d, v[i], v[i + kRows / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + kRows / 2]);
    });
    unroll<kRows>([&](int i) TREADLE_INLINE { v[i] = shuffled[i]; });
  });
  unroll<kRows>([&](int i) TREADLE_INLINE {
    hn::StoreU(hn::BitCast(bytes, v[i]), bytes, to + i * to_stride);
  });
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
