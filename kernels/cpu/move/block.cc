#include "kernels/cpu/move/block.h"

#include <array>
#include <cstring>

#include "kernels/cpu/move/chunk.h"

namespace treadle {
namespace {

constexpr int64_t kVectorBytes = 16;

template <class Chunk>
void copy_line(CopyAxis line, size_t chunk, const std::byte* from, std::byte* to) {
  int64_t i = 0;
  for (; i + 1 < line.size; i += 2) {
    Chunk::copy(from + i * line.from, to + i * line.to, chunk);
    Chunk::copy(from + (i + 1) * line.from, to + (i + 1) * line.to, chunk);
  }
  if (i < line.size) Chunk::copy(from + i * line.from, to + i * line.to, chunk);
}

template <class Chunk>
void copy_one_chunk(const Block& block, const std::byte* from, std::byte* to) {
  Chunk::copy(from, to, block.chunk);
}

template <class Chunk>
void copy_chunks(const Block& block, const std::byte* from, std::byte* to) {
  // A block lies in the cache, so the longer loop may go inside where the other is very short.
  const bool swap = block.columns.size < 8 && block.rows.size > block.columns.size;
  const CopyAxis outer = swap ? block.columns : block.rows;
  const CopyAxis inner = swap ? block.rows : block.columns;
  const size_t chunk = block.chunk;
  for (int64_t i = 0; i < outer.size; ++i) {
    copy_line<Chunk>(inner, chunk, from + i * outer.from, to + i * outer.to);
  }
}

// The columns lie side by side at both ends.
void copy_dense_rows(const Block& block, const std::byte* from, std::byte* to) {
  copy_line<LongChunk>(block.rows, block.columns.size * block.chunk, from, to);
}

// Each row repeats one chunk.
template <size_t kChunk>
void fill_rows(const Block& block, const std::byte* from, std::byte* to) {
  const CopyAxis rows = block.rows;
  const int64_t bytes = block.columns.size * int64_t{kChunk};
  if (bytes < 2 * kVectorBytes) return copy_chunks<ExactChunk<kChunk>>(block, from, to);
  for (int64_t row = 0; row < rows.size; ++row) {
    std::array<std::byte, kChunk> chunk;
    std::memcpy(&chunk, from + row * rows.from, kChunk);
    std::byte* out = to + row * rows.to;
    if (bytes >= 256 && chunk == decltype(chunk){}) {
      std::memset(out, 0, bytes);
      continue;
    }
    std::array<decltype(chunk), kVectorBytes / kChunk> pattern;
    pattern.fill(chunk);
    for (int64_t i = 0; i < bytes - kVectorBytes; i += kVectorBytes) {
      std::memcpy(out + i, &pattern, kVectorBytes);
    }
    std::memcpy(out + bytes - kVectorBytes, &pattern, kVectorBytes);
  }
}

CopyBlock fill_loops(size_t chunk) {
  switch (chunk) {
    case 1: return fill_rows<1>;
    case 2: return fill_rows<2>;
    case 4: return fill_rows<4>;
    case 8: return fill_rows<8>;
    default: return nullptr;
  }
}

// Null if the block is of no special kind.
CopyBlock special_loops(const Block& block) {
  const auto chunk = static_cast<int64_t>(block.chunk);
  if (block.columns.to != chunk) return nullptr;
  if (block.columns.from == chunk) return copy_dense_rows;
  if (block.columns.from == 0) return fill_loops(block.chunk);
  if (block.rows.from == chunk) return simd::transpose_loops(block);
  return nullptr;
}

}  // namespace

CopyBlock choose_loops(const Block& block) {
  if (const CopyBlock special = special_loops(block)) return special;
  const bool single = block.rows.size == 1 && block.columns.size == 1;
  return dispatch_chunk(block.chunk, [&]<class Chunk>(Chunk) -> CopyBlock {
    return single ? copy_one_chunk<Chunk> : copy_chunks<Chunk>;
  });
}

}  // namespace treadle
