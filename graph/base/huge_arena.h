#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "graph/base/buffer.h"

namespace treadle {

// Memory that is all freed at once. Past kSmallTotal it comes in blocks that are large
// enough for huge pages, however small the requests are. Not thread-safe.
class HugeArena {
 public:
  static constexpr size_t kSmallTotal = size_t{2} << 20;

  // For an owner that expects to pass kSmallTotal: the first block is then large too. If it does
  // not, at most one huge page is wasted.
  void start_large() { total_ = std::max(total_, kSmallTotal); }

  // Uninitialised, and aligned to a cache line. Throws std::bad_alloc.
  std::byte* allocate(size_t bytes);

 private:
  std::vector<Buffer> blocks_;
  std::span<std::byte> room_;
  size_t total_ = 0;
};

}  // namespace treadle
