#include "graph/base/free_list.h"

#include <algorithm>
#include <new>
#include <utility>

#include "graph/base/buffer.h"
#include "graph/base/interval.h"
#include "graph/base/pages.h"

namespace treadle {

void FreeList::add(std::span<std::byte> range) noexcept {
  std::erase_if(ranges_, [&](std::span<std::byte> other) {
    const bool touches =
        other.data() + other.size() == range.data() || range.data() + range.size() == other.data();
    if (touches) range = {std::min(range.data(), other.data()), range.size() + other.size()};
    return touches;
  });
  try {
    ranges_.insert(std::ranges::upper_bound(ranges_, range.data(), {}, &std::span<std::byte>::data),
                   range);
  } catch (const std::bad_alloc&) {
    discard_pages(range);
  }
}

std::byte* FreeList::take(size_t bytes) {
  bytes = round_up(static_cast<int64_t>(bytes), Buffer::kAlignment);
  for (std::span<std::byte>& range : ranges_) {
    if (range.size() >= bytes) return std::exchange(range, range.subspan(bytes)).data();
  }
  return nullptr;
}

void FreeList::trim() noexcept {
  std::erase_if(ranges_, [](std::span<std::byte> range) {
    const bool is_large = range.size() >= 2 * kLeastDiscardedBytes;
    if (is_large) discard_pages(range);
    return is_large;
  });
}

}  // namespace treadle
