// Elementwise nodes fused into a matmul or a convolution, applied to each tile before it is stored.
#pragma once

#include <array>
#include <cstdint>

namespace treadle {

// The output is seen as rows of its channels, or of a product's columns. Each post-op rounds as its
// node would have, so fusing changes no bit.
struct Epilogue {
  static constexpr int kMaxPostOps = 6;

  enum class Kind : uint8_t {
    kAddChannel,  // + operand[channel]
    kMulChannel,  // * operand[channel]
    kAddTensor,   // + operand[same place as in the output]
    kRelu,        // these two keep NaN, and come only for floating-point outputs
    kRelu6,
  };

  struct PostOp {
    Kind kind = Kind::kRelu;
    int input = 0;  // the operand's index among the step's inputs
  };

  int size = 0;
  std::array<PostOp, kMaxPostOps> post_ops{};

  const PostOp* begin() const { return post_ops.data(); }
  const PostOp* end() const { return post_ops.data() + size; }
};

// Where a tile lies in the step's output, in elements.
struct TilePosition {
  int64_t offset;      // of its first element
  int64_t row_stride;  // from one of its rows to the next
  int64_t channel;     // of its first column
  int last_lanes;      // how many lanes of its last vector exist
};

}  // namespace treadle
