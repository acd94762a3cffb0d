// A cell is a run of bytes that moves as one: an element, or a short row of them. Loops over cells
// are compiled once per class of size, so that a small cell costs a load and a store, not a call.
#pragma once

#include <cstddef>
#include <cstring>

namespace treadle {

template <size_t kBytes>
struct ExactCell {
  static void copy(const std::byte* from, std::byte* to, size_t /*bytes*/) {
    std::memcpy(to, from, kBytes);
  }
};

// Of kPart to 2 * kPart bytes, as two moves that may overlap.
template <size_t kPart>
struct ShortCell {
  static void copy(const std::byte* from, std::byte* to, size_t bytes) {
    std::memcpy(to, from, kPart);
    std::memcpy(to + bytes - kPart, from + bytes - kPart, kPart);
  }
};

struct LongCell {
  static void copy(const std::byte* from, std::byte* to, size_t bytes) {
    std::memcpy(to, from, bytes);
  }
};

// Returns visit(Cell{}) for the class of cells of `bytes` bytes.
template <class Visit>
auto dispatch_cell(size_t bytes, const Visit& visit) {
  if (bytes == 1) return visit(ExactCell<1>{});
  if (bytes == 4) return visit(ExactCell<4>{});
  if (bytes == 8) return visit(ExactCell<8>{});
  if (bytes < 4) return visit(ShortCell<2>{});
  if (bytes < 8) return visit(ShortCell<4>{});
  if (bytes <= 16) return visit(ShortCell<8>{});
  if (bytes <= 32) return visit(ShortCell<16>{});
  if (bytes <= 64) return visit(ShortCell<32>{});
  if (bytes <= 128) return visit(ShortCell<64>{});
  return visit(LongCell{});
}

// Rough nanoseconds to move one.
constexpr double cost_of_cell(size_t bytes) { return 0.2 + static_cast<double>(bytes) / 16; }

}  // namespace treadle
