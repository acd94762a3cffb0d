#include "kernels/cpu/move/strided_copy.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>

#include "graph/base/interval.h"
#include "kernels/cpu/move/chunk.h"

namespace treadle {
namespace {

constexpr int64_t kCacheLine = 64;

// The axis that walks the source in the smallest steps, if they are under `bound`; else -1.
int densest_source_axis(const CopyGeometry& geometry, int64_t bound) {
  int densest = -1;
  for (int i = 0; i < geometry.rank; ++i) {
    const int64_t step = std::abs(geometry.axes[i].from);
    if (step != 0 && step < bound) {
      densest = i;
      bound = step;
    }
  }
  return densest;
}

// Shortens `axis` to `size`, and returns the loop over such stretches of it.
CopyAxis cut(CopyAxis& axis, int64_t size) {
  if (size >= axis.size) return {1, 0, 0};
  const int64_t count = ceil_div(axis.size, size);
  axis.size = size;
  return {count, axis.from * size, axis.to * size};
}

}  // namespace

StridedCopy::StridedCopy(DType dtype, const CopyGeometry& geometry) {
  const auto element = static_cast<int64_t>(size_of(dtype));
  if (geometry.elements() == 0) return;
  from_ = geometry.from * element;
  to_ = geometry.to * element;
  CopyGeometry rest = geometry.collapsed();
  for (CopyAxis& axis : std::span(rest.axes).first(rest.rank)) {
    axis.from *= element;
    axis.to *= element;
  }

  // A dense innermost axis becomes the chunk, unless it is so long that it must be cut.
  int64_t chunk = element;
  CopyAxis columns = rest.remove(rest.rank - 1);
  const bool dense = columns.from == element && columns.to == element;
  if (dense && columns.size * element <= kBlockBytes) {
    chunk *= columns.size;
    columns = rest.remove(rest.rank - 1);
  }

  // In a transpose, square blocks use up each cache line that they touch, on both sides.
  const int across = chunk < kCacheLine ? densest_source_axis(rest, std::abs(columns.from)) : -1;
  const CopyAxis rows = rest.remove(across >= 0 ? across : rest.rank - 1);
  const int64_t chunks = kBlockBytes / chunk;
  const int64_t side = int64_t{1} << (std::countr_zero(std::bit_floor<uint64_t>(chunks)) / 2);

  rows_ = rows.size;
  columns_ = columns.size;
  block_ = {rows, columns, static_cast<size_t>(chunk)};
  outer_[depth_++] = cut(block_.columns, across >= 0 ? std::max(side, chunks / rows_) : chunks);
  outer_[depth_++] = cut(block_.rows, chunks / block_.columns.size);
  while (rest.rank > 0) outer_[depth_++] = rest.axes[--rest.rank];

  blocks_ = 1;
  for (int i = 0; i < depth_; ++i) blocks_ *= outer_[i].size;
  loops_ = choose_loops(block_);
  const int64_t count = block_.rows.size * block_.columns.size;
  const bool streams = columns.to == chunk && (columns.from == chunk || columns.from == 0);
  block_cost_ = 3 + (streams ? cost_of_chunk(count * chunk)
                             : static_cast<double>(count) * cost_of_chunk(block_.chunk));
  grain_ = grain_for(block_cost_);
}

void StridedCopy::copy_blocks(int64_t begin, int64_t end, const std::byte* from,
                              std::byte* to) const {
  std::array<int64_t, std::tuple_size_v<decltype(outer_)>> index;
  index[0] = index[1] = 0;
  int64_t rest = begin;
  for (int i = 0; i < depth_; ++i) {
    index[i] = 0;
    if (rest == 0) continue;
    index[i] = rest % outer_[i].size;
    rest /= outer_[i].size;
    from += index[i] * outer_[i].from;
    to += index[i] * outer_[i].to;
  }
  Block block = block_;
  while (true) {
    block.columns.size = std::min(block_.columns.size, columns_ - index[0] * block_.columns.size);
    block.rows.size = std::min(block_.rows.size, rows_ - index[1] * block_.rows.size);
    loops_(block, from, to);
    if (++begin == end) return;
    int i = 0;
    for (; index[i] + 1 == outer_[i].size; ++i) {
      from -= index[i] * outer_[i].from;
      to -= index[i] * outer_[i].to;
      index[i] = 0;
    }
    ++index[i];
    from += outer_[i].from;
    to += outer_[i].to;
  }
}

}  // namespace treadle
