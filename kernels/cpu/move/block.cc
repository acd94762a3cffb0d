#include "kernels/cpu/move/block.h"

#include <array>
#include <cstring>

#include "kernels/cpu/move/cell.h"
#include "kernels/simd/transpose.h"

namespace treadle {
namespace {

constexpr int64_t kVectorBytes = 16;

template <class Cell>
void copy_line(CopyAxis line, size_t cell, const std::byte* from, std::byte* to) {
  int64_t i = 0;
  for (; i + 1 < line.size; i += 2) {
    Cell::copy(from + i * line.from, to + i * line.to, cell);
    Cell::copy(from + (i + 1) * line.from, to + (i + 1) * line.to, cell);
  }
  if (i < line.size) Cell::copy(from + i * line.from, to + i * line.to, cell);
}

template <class Cell>
void copy_one_cell(const Block& block, const std::byte* from, std::byte* to) {
  Cell::copy(from, to, block.cell);
}

template <class Cell>
void copy_cells(const Block& block, const std::byte* from, std::byte* to) {
  // A block lies in the cache, so the longer loop may go inside where the other is very short.
  const bool swap = block.columns.size < 8 && block.rows.size > block.columns.size;
  const CopyAxis outer = swap ? block.columns : block.rows;
  const CopyAxis inner = swap ? block.rows : block.columns;
  const size_t cell = block.cell;
  for (int64_t i = 0; i < outer.size; ++i) {
    copy_line<Cell>(inner, cell, from + i * outer.from, to + i * outer.to);
  }
}

// The columns lie side by side at both ends.
void copy_dense_rows(const Block& block, const std::byte* from, std::byte* to) {
  copy_line<LongCell>(block.rows, block.columns.size * block.cell, from, to);
}

// Each row repeats one cell.
template <size_t kCell>
void fill_rows(const Block& block, const std::byte* from, std::byte* to) {
  const CopyAxis rows = block.rows;
  const int64_t bytes = block.columns.size * int64_t{kCell};
  if (bytes < 2 * kVectorBytes) return copy_cells<ExactCell<kCell>>(block, from, to);
  for (int64_t row = 0; row < rows.size; ++row) {
    std::array<std::byte, kCell> cell;
    std::memcpy(&cell, from + row * rows.from, kCell);
    std::byte* out = to + row * rows.to;
    if (bytes >= 256 && cell == decltype(cell){}) {
      std::memset(out, 0, bytes);
      continue;
    }
    std::array<decltype(cell), kVectorBytes / kCell> pattern;
    pattern.fill(cell);
    for (int64_t i = 0; i < bytes - kVectorBytes; i += kVectorBytes) {
      std::memcpy(out + i, &pattern, kVectorBytes);
    }
    std::memcpy(out + bytes - kVectorBytes, &pattern, kVectorBytes);
  }
}

CopyBlock fill_loops(size_t cell) {
  switch (cell) {
    case 1: return fill_rows<1>;
    case 2: return fill_rows<2>;
    case 4: return fill_rows<4>;
    case 8: return fill_rows<8>;
    default: return nullptr;
  }
}

// Null if the block is of no special kind.
CopyBlock special_loops(const Block& block) {
  const auto cell = static_cast<int64_t>(block.cell);
  if (block.columns.to != cell) return nullptr;
  if (block.columns.from == cell) return copy_dense_rows;
  if (block.columns.from == 0) return fill_loops(block.cell);
  if (block.rows.from == cell) return simd::transpose_loops(block);
  return nullptr;
}

}  // namespace

CopyBlock choose_loops(const Block& block) {
  if (const CopyBlock special = special_loops(block)) return special;
  const bool single = block.rows.size == 1 && block.columns.size == 1;
  return dispatch_cell(block.cell, [&]<class Cell>(Cell) -> CopyBlock {
    return single ? copy_one_cell<Cell> : copy_cells<Cell>;
  });
}

}  // namespace treadle
