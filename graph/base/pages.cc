#include "graph/base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace treadle {

void discard_pages(std::span<std::byte> memory) noexcept {
  constexpr size_t kWorthACall = size_t{256} << 10;
  if (memory.size() < kWorthACall) return;
  const auto page = static_cast<size_t>(getpagesize());
  memory = memory.subspan(-reinterpret_cast<uintptr_t>(memory.data()) % page);
  madvise(memory.data(), memory.size() / page * page, MADV_DONTNEED);
}

}  // namespace treadle
