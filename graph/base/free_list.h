#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace treadle {

// Parts of one block of memory that are free to be used again. It owns nothing. Not thread-safe.
class FreeList {
 public:
  // Both ends must be aligned to a cache line. If there is no memory to note it, it is lost.
  void add(std::span<std::byte> range) noexcept;

  // From the first range that has room, or null. It is aligned to a cache line.
  std::byte* take(size_t bytes);

  // Gives the pages of the large ranges back to the system.
  void trim() noexcept;

 private:
  std::vector<std::span<std::byte>> ranges_;  // in order, and no two touch
};

}  // namespace treadle
