#include "graph/base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace treadle {
namespace {

// For the pages that lie wholly in `memory`.
void advise(std::span<std::byte> memory, int advice) {
  const auto page = static_cast<size_t>(getpagesize());
  const size_t skip = -reinterpret_cast<uintptr_t>(memory.data()) % page;
  if (skip < memory.size()) {
    madvise(memory.data() + skip, (memory.size() - skip) / page * page, advice);
  }
}

}  // namespace

void populate_pages(std::span<std::byte> memory) noexcept {
  constexpr size_t kLeastBytes = size_t{16} << 10;
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack
  if (memory.size() >= kLeastBytes) advise(memory, kPopulateWrite);
}

void discard_pages(std::span<std::byte> memory) noexcept {
  if (memory.size() >= kLeastDiscardedBytes) advise(memory, MADV_DONTNEED);
}

}  // namespace treadle
