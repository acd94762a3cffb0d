#include "kernels/cpu/base/permute_blocks.h"

#include <cstring>
#include <vector>

#include "graph/base/buffer.h"

namespace treadle {

void permute_blocks(void* data, size_t block_bytes, std::span<const int32_t> sources) {
  // The places along each cycle of the permutation. They are listed first, as they lie all over,
  // and each has to be fetched well before its turn.
  std::vector<int32_t> places;
  places.reserve(sources.size());
  std::vector<bool> listed(sources.size());
  for (int32_t first = 0; first < std::ssize(sources); ++first) {
    for (int32_t place = first; !listed[place]; place = sources[place]) {
      listed[place] = true;
      places.push_back(place);
    }
  }

  constexpr size_t kAhead = 12;
  const auto block = [&](int32_t index) {
    return static_cast<std::byte*>(data) + index * block_bytes;
  };
  std::vector<std::byte> held(block_bytes);  // the first of the cycle
  for (size_t i = 0, first = 0; i < places.size(); ++i) {
    for (size_t at = 0; i + kAhead < places.size() && at < block_bytes; at += Buffer::kAlignment) {
      __builtin_prefetch(block(places[i + kAhead]) + at);
    }
    if (i == first) std::memcpy(held.data(), block(places[i]), block_bytes);
    const int32_t source = sources[places[i]];
    const bool ends_cycle = source == places[first];
    std::memcpy(block(places[i]), ends_cycle ? held.data() : block(source), block_bytes);
    if (ends_cycle) first = i + 1;
  }
}

}  // namespace treadle
