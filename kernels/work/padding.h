// Exporters spell a convolution's padding as a Pad before it, and its dilation as a SpaceToBatchND
// before and a BatchToSpaceND after. Those copies say so, and a pass makes one step of them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "kernels/work/window.h"
#include "treadle/shape.h"

namespace treadle {

// How images lie in a padded tensor: each has a margin of zeros, and its positions are dealt out to
// `block` images along each axis. Both are [batch, spatial axes..., channels].
struct Padding {
  enum class Way : uint8_t { kInto, kOutOf };

  struct Axis {
    int64_t size = 1;
    int64_t padded = 1;
    int64_t block = 1;
    int64_t before = 0;  // the margin
  };

  // Nothing unless the batch and the channels have no margin and the images up to three axes.
  // `blocks` and `before` may stop short of the last axes, and start after the batch.
  static std::optional<Padding> of(const Shape& plain, const Shape& padded,
                                   std::span<const int64_t> blocks, std::span<const int64_t> before,
                                   Way way);

  bool deals_out() const { return padded_batch != batch; }

  Way way;
  int64_t batch;
  int64_t padded_batch;
  int64_t channels;
  std::array<Axis, kWindowAxes> axes;  // those of one position first
};

}  // namespace treadle
