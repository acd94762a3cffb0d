// Exporters spell a convolution's padding as a Pad before it, and its dilation as a SpaceToBatchND
// before and a BatchToSpaceND after. Through these two kinds of kernel the planner makes one step
// of them.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "kernels/ops/lowering/lowering.h"
#include "kernels/cpu/move/copies.h"
#include "kernels/ops/lowering/window.h"

namespace treadle {

// How images lie in a framed tensor: each has a margin of zeros, and its positions are dealt out to
// `block` images along each axis. Both are [batch, spatial axes..., channels].
struct Framing {
  struct Axis {
    int64_t size = 1;
    int64_t framed = 1;
    int64_t block = 1;
    int64_t before = 0;  // the margin
  };

  // Nothing unless the batch and the channels have no margin and the images up to three axes.
  // `blocks` and `before` may stop short of the last axes, and start after the batch.
  static std::optional<Framing> of(const Shape& plain, const Shape& framed,
                                   std::span<const int64_t> blocks,
                                   std::span<const int64_t> before);

  bool deals_out() const { return framed_batch != batch; }

  int64_t batch;
  int64_t framed_batch;
  int64_t channels;
  std::array<Axis, kWindowAxes> axes;  // those of one position first
};

// Copies its first input into or out of a frame.
class FramingKernel : public Kernel {
 public:
  enum class Way : uint8_t { kInto, kOutOf };

  virtual Way way() const = 0;
  virtual const Framing& framing() const = 0;
};

class ReframableKernel : public Kernel {
 public:
  // A kernel that takes its first input without the frame `in`, and gives its result without `out`,
  // if there is one. Null if no kernel can.
  virtual std::unique_ptr<Kernel> reframed(const Framing& in, const Framing* out) const = 0;
};

// As assemble(), for copies that do what `framing` says, if there is one.
Value reframe(Lowering& op, std::initializer_list<Value> inputs, const Shape& shape,
              std::span<const Copy> copies, const std::optional<Framing>& framing,
              FramingKernel::Way way);

}  // namespace treadle
