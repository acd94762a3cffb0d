// The innermost two loops of a copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include "kernels/work/copy.h"

namespace treadle {

// A block of this size has its source and destination in the first-level cache together.
inline constexpr int64_t kBlockBytes = 16 << 10;

// Rows of columns of cells, with strides in bytes. No size is 0.
struct Block {
  CopyAxis rows;
  CopyAxis columns;
  size_t cell;
};

using CopyBlock = void (*)(const Block& block, const std::byte* from, std::byte* to);

// The quickest loops for blocks of this shape. They also take any with fewer rows or columns.
CopyBlock choose_loops(const Block& block);

}  // namespace treadle
