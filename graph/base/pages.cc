#include "graph/base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace treadle {

void discard_pages(std::span<std::byte> memory) noexcept {
  if (memory.size() < kLeastDiscardedBytes) return;
  const auto page = static_cast<size_t>(getpagesize());
  memory = memory.subspan(-reinterpret_cast<uintptr_t>(memory.data()) % page);
  madvise(memory.data(), memory.size() / page * page, MADV_DONTNEED);
}

}  // namespace treadle
