#include "kernels/simd/transpose.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/transpose.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd/dispatch.h"
#include "kernels/simd/transpose-inl.h"
#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::simd::HWY_NAMESPACE {
namespace {

// The block has at least a square's rows and a vector's columns. The last of each may overlap.
template <class D>
void transpose_with(D d, const Block block, const uint8_t* from, uint8_t* to) {
  using T = hn::TFromD<D>;
  constexpr int64_t kColumns = hn::MaxLanes(D());
  for (int64_t r = 0; r < block.rows.size; r += kSide<T>) {
    const int64_t row = std::min(r, block.rows.size - kSide<T>);
    for (int64_t c = 0; c < block.columns.size; c += kColumns) {
      const int64_t column = std::min(c, block.columns.size - kColumns);
      transpose_squares(d, from + column * block.columns.from + row * sizeof(T), block.columns.from,
                        to + row * block.rows.to + column * sizeof(T), block.rows.to);
    }
  }
}

template <class T>
void transpose_directly(const Block& block, const std::byte* from, std::byte* to) {
  const auto* in = reinterpret_cast<const uint8_t*>(from);
  auto* out = reinterpret_cast<uint8_t*>(to);
  if constexpr (sizeof(T) >= 4 && kLanes<T> > kSide<T>) {
    if (block.columns.size >= 2 * kSide<T>) {
      return transpose_with(hn::CappedTag<T, 2 * kSide<T>>(), block, in, out);
    }
  }
  transpose_with(hn::Full128<T>(), block, in, out);
}

// For the narrow edge of a larger copy.
template <class T>
void transpose_singly(const Block& block, const std::byte* from, std::byte* to) {
  for (int64_t row = 0; row < block.rows.size; ++row) {
    for (int64_t column = 0; column < block.columns.size; ++column) {
      std::memcpy(to + row * block.rows.to + column * sizeof(T),
                  from + column * block.columns.from + row * sizeof(T), sizeof(T));
    }
  }
}

// Two or three planes become the channels of dense pixels, or the other way round. The last vector
// may overlap.
template <class T, int kPlanes, bool kToPixels>
void interleave(const Block& block, const std::byte* from, std::byte* to) {
  const hn::CappedTag<T, 2 * kSide<T>> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  const int64_t pixels = kToPixels ? block.rows.size : block.columns.size;
  const int64_t channels = kToPixels ? block.columns.size : block.rows.size;
  const int64_t pixel_bytes = kToPixels ? block.rows.to : block.columns.from;
  if (pixels < kStep || channels != kPlanes || pixel_bytes != kPlanes * sizeof(T)) {
    return transpose_singly<T>(block, from, to);
  }
  const int64_t apart = kToPixels ? block.columns.from : block.rows.to;
  for (int64_t next = 0; next < pixels; next += kStep) {
    const int64_t pixel = std::min(next, pixels - kStep);
    hn::Vec<decltype(d)> planes[kPlanes];
    if constexpr (kToPixels) {
      unroll<kPlanes>([&](int i) TREADLE_INLINE {
        planes[i] = hn::LoadU(d, reinterpret_cast<const T*>(from + i * apart) + pixel);
      });
      T* const out = reinterpret_cast<T*>(to) + pixel * kPlanes;
      if constexpr (kPlanes == 2) hn::StoreInterleaved2(planes[0], planes[1], d, out);
      if constexpr (kPlanes == 3) hn::StoreInterleaved3(planes[0], planes[1], planes[2], d, out);
    } else {
      const T* const in = reinterpret_cast<const T*>(from) + pixel * kPlanes;
      if constexpr (kPlanes == 2) hn::LoadInterleaved2(d, in, planes[0], planes[1]);
      if constexpr (kPlanes == 3) hn::LoadInterleaved3(d, in, planes[0], planes[1], planes[2]);
      unroll<kPlanes>([&](int i) TREADLE_INLINE {
        hn::StoreU(planes[i], d, reinterpret_cast<T*>(to + i * apart) + pixel);
      });
    }
  }
}

template <class T>
void transpose(const Block& block, const std::byte* from, std::byte* to) {
  if (std::min(block.rows.size, block.columns.size) < kSide<T>) {
    return transpose_singly<T>(block, from, to);
  }
  if (block.columns.from % 1024 != 0 || block.columns.size <= 8) {
    return transpose_directly<T>(block, from, to);
  }
  // Lines that lie a large power of two apart share a cache set, and would evict each other before
  // they are used up. Gathering them first makes 1024 by 1024 floats three times as fast.
  HWY_ALIGN std::byte gathered[kBlockBytes];
  Block dense = block;
  dense.columns.from = block.rows.size * int64_t{sizeof(T)};
  for (int64_t i = 0; i < block.columns.size; ++i) {
    std::memcpy(gathered + i * dense.columns.from, from + i * block.columns.from,
                dense.columns.from);
  }
  transpose_directly<T>(dense, gathered, to);
}

template <class T>
CopyBlock loops_for(const Block& block) {
  const auto& [rows, columns, chunk] = block;
  if (std::min(rows.size, columns.size) >= kSide<T>) return transpose<T>;
  if (std::max(rows.size, columns.size) < 2 * kSide<T>) return nullptr;
  if constexpr (kSide<T> > 3) {
    constexpr int64_t kChunk = sizeof(T);
    if (columns.size == 2 && rows.to == 2 * kChunk) return interleave<T, 2, true>;
    if (columns.size == 3 && rows.to == 3 * kChunk) return interleave<T, 3, true>;
    if (rows.size == 2 && columns.from == 2 * kChunk) return interleave<T, 2, false>;
    if (rows.size == 3 && columns.from == 3 * kChunk) return interleave<T, 3, false>;
  }
  return nullptr;
}

}  // namespace

CopyBlock find_transpose(const Block& block) {
  switch (block.chunk) {
    case 1: return loops_for<uint8_t>(block);
    case 2: return loops_for<uint16_t>(block);
    case 4: return loops_for<uint32_t>(block);
    case 8: return loops_for<uint64_t>(block);
    default: return nullptr;
  }
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

CopyBlock transpose_loops(const Block& block) {
  if (block.rows.size * block.columns.size * block.chunk > kBlockBytes) return nullptr;
  return TREADLE_FOR_ACTIVE_ISA(find_transpose)(block);
}

}  // namespace treadle::simd
#endif
