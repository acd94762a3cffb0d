#include <algorithm>

#include "kernels/work/padding.h"

namespace treadle {

std::optional<Padding> Padding::of(const Shape& plain, const Shape& padded,
                                   std::span<const int64_t> blocks, std::span<const int64_t> before,
                                   Way way) {
  const int spatial = plain.rank() - 2;
  if (spatial < 1 || spatial > kWindowAxes || plain.elements() == 0 ||
      plain.back() != padded.back()) {
    return std::nullopt;
  }
  Padding padding{way, plain[0], padded[0], plain.back()};
  int64_t images = 1;
  for (int i = 0; i < spatial; ++i) {
    padding.axes[i] = {plain[i + 1], padded[i + 1], i < std::ssize(blocks) ? blocks[i] : 1,
                       i < std::ssize(before) ? before[i] : 0};
    images *= padding.axes[i].block;
  }
  if (padded[0] != plain[0] * images) return std::nullopt;
  for (auto* axis = padding.axes.begin(); axis != padding.axes.end(); ++axis) {
    if (axis->padded == 1 && axis->block == 1) std::rotate(padding.axes.begin(), axis, axis + 1);
  }
  return padding;
}

}  // namespace treadle
