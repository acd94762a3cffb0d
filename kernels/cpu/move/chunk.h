// A chunk is a run of bytes that moves as one: an element, or a short row of them. Loops over
// chunks are compiled once per class of size, so that a small chunk costs a load and a store, not a
// call.
#pragma once

#include <cstddef>
#include <cstring>

namespace treadle {

template <size_t kBytes>
struct ExactChunk {
  static void copy(const std::byte* from, std::byte* to, size_t /*bytes*/) {
    std::memcpy(to, from, kBytes);
  }
};

// Of kPart to 2 * kPart bytes, as two moves that may overlap.
template <size_t kPart>
struct ShortChunk {
  static void copy(const std::byte* from, std::byte* to, size_t bytes) {
    std::memcpy(to, from, kPart);
    std::memcpy(to + bytes - kPart, from + bytes - kPart, kPart);
  }
};

struct LongChunk {
  static void copy(const std::byte* from, std::byte* to, size_t bytes) {
    std::memcpy(to, from, bytes);
  }
};

// Returns visit(Chunk{}) for the class of chunks of `bytes` bytes.
template <class Visit>
auto dispatch_chunk(size_t bytes, const Visit& visit) {
  if (bytes == 1) return visit(ExactChunk<1>{});
  if (bytes == 4) return visit(ExactChunk<4>{});
  if (bytes == 8) return visit(ExactChunk<8>{});
  if (bytes < 4) return visit(ShortChunk<2>{});
  if (bytes < 8) return visit(ShortChunk<4>{});
  if (bytes <= 16) return visit(ShortChunk<8>{});
  if (bytes <= 32) return visit(ShortChunk<16>{});
  if (bytes <= 64) return visit(ShortChunk<32>{});
  if (bytes <= 128) return visit(ShortChunk<64>{});
  return visit(LongChunk{});
}

// Rough nanoseconds to move one.
constexpr double cost_of_chunk(size_t bytes) { return 0.2 + static_cast<double>(bytes) / 16; }

}  // namespace treadle
