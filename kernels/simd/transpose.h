#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/work/copy.h"

namespace treadle::simd {

// A block of this size has its source and destination in the first-level cache together.
inline constexpr int64_t kBlockBytes = 16 << 10;

// Rows of columns of chunks, with strides in bytes. No size is 0.
struct Block {
  CopyAxis rows;
  CopyAxis columns;
  size_t chunk;
};

using CopyBlock = void (*)(const Block& block, const std::byte* from, std::byte* to);

// For a block whose rows lie side by side in the source, and whose columns do in the destination.
// Null if vectors are of no use for its chunks, or it is too narrow or over kBlockBytes.
CopyBlock transpose_loops(const Block& block);

}  // namespace treadle::simd
