#include "graph/base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

namespace treadle {
namespace {

constexpr size_t kLeastPopulatedBytes = size_t{8} << 10;

}  // namespace

void populate_pages(std::span<std::byte> memory) noexcept {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack
  if (memory.size() < kLeastPopulatedBytes) return;
  const size_t before = reinterpret_cast<uintptr_t>(memory.data()) % getpagesize();
  madvise(memory.data() - before, before + memory.size(), kPopulateWrite);
}

// An allocator hands out next what was freed last. More than 128 KB, glibc would give back.
void populate_heap(size_t bytes) noexcept {
  bytes = std::min(bytes, size_t{120} << 10);
  if (bytes < kLeastPopulatedBytes) return;
  void* room = std::malloc(bytes);
  if (room != nullptr) populate_pages({static_cast<std::byte*>(room), bytes});
  std::free(room);
}

void discard_pages(std::span<std::byte> memory) noexcept {
  if (memory.size() < kLeastDiscardedBytes) return;
  // Only the pages that lie wholly in it.
  const auto page = static_cast<size_t>(getpagesize());
  const size_t skip = -reinterpret_cast<uintptr_t>(memory.data()) % page;
  if (skip < memory.size()) {
    madvise(memory.data() + skip, (memory.size() - skip) / page * page, MADV_DONTNEED);
  }
}

}  // namespace treadle
