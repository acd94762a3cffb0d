#include "graph/base/huge_arena.h"

#include <algorithm>
#include <utility>

#include "graph/base/interval.h"

namespace treadle {

std::byte* HugeArena::allocate(size_t bytes) {
  constexpr size_t kLeastBlock = size_t{8} << 20;
  constexpr size_t kMostBlock = size_t{64} << 20;
  bytes = round_up(static_cast<int64_t>(std::max<size_t>(bytes, 1)), Buffer::kAlignment);
  if (bytes > room_.size()) {
    // Pages that are never touched take no memory, so a block may well be too large.
    const size_t usual = total_ < kSmallTotal ? 0 : std::clamp(total_, kLeastBlock, kMostBlock);
    const Buffer& block = blocks_.emplace_back(Buffer::in_huge_pages(std::max(bytes, usual)));
    room_ = {block.data(), block.size()};
  }
  total_ += bytes;
  return std::exchange(room_, room_.subspan(bytes)).data();
}

}  // namespace treadle
