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

template <class T>
void transpose(const Block& block, const std::byte* from, std::byte* to) {
  if (std::min(block.rows.size, block.columns.size) < kSide<T>) {
    // The narrow edge of a larger copy.
    for (int64_t row = 0; row < block.rows.size; ++row) {
      for (int64_t column = 0; column < block.columns.size; ++column) {
        std::memcpy(to + row * block.rows.to + column * sizeof(T),
                    from + column * block.columns.from + row * sizeof(T), sizeof(T));
      }
    }
    return;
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

}  // namespace

CopyBlock transpose_of_chunks(size_t chunk) {
  switch (chunk) {
    case 1: return transpose<uint8_t>;
    case 2: return transpose<uint16_t>;
    case 4: return transpose<uint32_t>;
    case 8: return transpose<uint64_t>;
    default: return nullptr;
  }
}

}  // namespace treadle::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::simd {

CopyBlock transpose_loops(const Block& block) {
  if (std::min(block.rows.size, block.columns.size) * block.chunk < 16) return nullptr;
  if (block.rows.size * block.columns.size * block.chunk > kBlockBytes) return nullptr;
  return TREADLE_FOR_ACTIVE_ISA(transpose_of_chunks)(block.chunk);
}

}  // namespace treadle::simd
#endif
