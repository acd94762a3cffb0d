// Ops that trade blocks of an image for channels or for a larger batch, and back.
#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "graph/base/axes.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/rearrange.h"

namespace treadle {
namespace {

// SpaceToDepth and DepthToSpace: a transpose of the image seen with its blocks as axes.
struct BlockShuffle {
  BlockShuffle(Attributes& attributes, bool to_depth)
      : block(attributes.get<int64_t>("block_size")),
        channels_last(attributes.choice("data_format", {"NHWC", "NCHW"}, "NHWC") == "NHWC"),
        to_depth(to_depth) {
    if (block < 2) fail("attribute 'block_size' is {}, but must be 2 or more", block);
  }

  void lower(Lowering& op) const {
    const Value input = op.input(0);
    require_rank(input, 4, "the input");
    const Shape& in = input.shape();
    const int64_t area = Shape{block, block}.elements();
    const int64_t n = in[0];
    int64_t h = in[channels_last ? 1 : 2];
    int64_t w = in[channels_last ? 2 : 3];
    int64_t c = in[channels_last ? 3 : 1];
    if (to_depth ? h % block != 0 || w % block != 0 : c % area != 0) {
      fail("shape {} does not divide into blocks of {} by {}", in, block, block);
    }
    if (to_depth) {
      h /= block;
      w /= block;
    } else {
      c /= area;
    }

    const Shape wide =
        channels_last ? Shape{n, h, block, w, block, c} : Shape{n, c, h, block, w, block};
    const auto order = channels_last ? std::array{0, 1, 3, 2, 4, 5} : std::array{0, 3, 5, 1, 2, 4};
    const auto image = [&](int64_t height, int64_t width, int64_t depth) {
      return channels_last ? Shape{n, height, width, depth} : Shape{n, depth, height, width};
    };
    const Strides wide_strides = strides_of(wide);
    Shape deep;
    Strides from{};
    for (const int axis : order) {
      from[deep.rank()] = wide_strides[axis];
      deep.push_back(wide[axis]);
    }
    const CopyGeometry geometry = CopyGeometry::of(deep, from, strides_of(deep));
    op.output(to_depth
                  ? copy_or_view(op, input, image(h, w, c * area), geometry)
                  : copy_or_view(op, input, image(h * block, w * block, c), geometry.reversed()));
  }

  OpenSizes infer(Inference& op) const {
    OpenSizes sizes = op.sizes(0, 4);
    for (int axis = 1; axis < 4; ++axis) {
      const bool depth = axis == (channels_last ? 3 : 1);
      const int64_t factor = depth ? size_product(block, block) : block;
      sizes[axis] = (depth == to_depth ? size_product : size_quotient)(sizes[axis], factor);
    }
    return sizes;
  }

  int64_t block;
  bool channels_last;
  bool to_depth;
};

// SpaceToBatchND's and BatchToSpaceND's inputs 1 and 2, and the copies that they stand for.
class BatchBlocks {
 public:
  explicit BatchBlocks(Lowering& op) {
    require_rank(op.input(1), 1, "the block shape");
    block_ = resolve_shape(op, op.input(1));
    require_min_rank(op.input(0), block_.rank() + 1, "the input");
    if (block_.elements() == 0) fail("the block shape {} must not have a size of 0", block_);
    if (std::ranges::count_if(block_, [](int64_t size) { return size > 1; }) > kMaxAxes) {
      fail("the block shape {} has more than {} sizes over 1", block_, kMaxAxes);
    }
    if (op.input(2).shape() != Shape{block_.rank(), 2}) {
      fail("the margins must have shape [{},2], not {}", block_.rank(), op.input(2).shape());
    }
    margins_ = resolve_ints(op, op.input(2));
  }

  Shape batch_shape(const Shape& space) const {
    Shape batch = space;
    for (int i = 0; i < block_.rank(); ++i) {
      const int64_t padded = space[i + 1] + margin(i);
      if (padded % block_[i] != 0) {
        fail("axis {} of shape {}, padded to {}, does not divide into blocks of {}", i + 1, space,
             padded, block_[i]);
      }
      batch.set(i + 1, padded / block_[i]);
    }
    batch.set(0, Shape{space[0], block_.elements()}.elements());
    return batch;
  }

  Shape space_shape(const Shape& batch) const {
    if (batch[0] % block_.elements() != 0) {
      fail("the batch of shape {} does not divide into blocks of {}", batch, block_);
    }
    Shape space = batch;
    space.set(0, batch[0] / block_.elements());
    for (int i = 0; i < block_.rank(); ++i) {
      const int64_t whole = Shape{batch[i + 1], block_[i]}.elements();
      if (margin(i) > whole) fail("cannot crop {} from the {} of axis {}", margin(i), whole, i + 1);
      space.set(i + 1, whole - margin(i));
    }
    return space;
  }

  std::optional<Padding> padding(const Shape& space, const Shape& batch, Padding::Way way) const {
    std::array<int64_t, Shape::kMaxRank> before{};
    for (size_t i = 0; 2 * i < margins_.size(); ++i) before[i] = margins_[2 * i];
    return Padding::of(space, batch, {block_.begin(), block_.end()}, before, way);
  }

  // From space to batch. Along each axis the margins may cut a block at either end, so it falls
  // into up to three stretches: part of a block, whole blocks, and part of a block.
  std::vector<CopyGeometry> copies(const Shape& space, const Shape& batch) const {
    if (space.elements() == 0) return {};
    const Strides from = strides_of(space);
    const Strides to = strides_of(batch);
    const Strides within = strides_of(block_);
    std::vector<CopyGeometry> copies(1);
    copies[0].add({space[0], from[0], to[0]});
    copies[0].add({from[block_.rank()], 1, 1});
    for (int i = 0; i < block_.rank(); ++i) {
      const int axis = i + 1;
      const int64_t block = block_[i];
      const int64_t phase_stride = within[i] * space[0] * to[0];
      std::vector<CopyGeometry> finer;
      for (int64_t at = 0; at < space[axis];) {
        const int64_t padded = at + margins_[size_t{2} * i];
        const int64_t phases = std::min(block - padded % block, space[axis] - at);
        const int64_t blocks = phases == block ? (space[axis] - at) / block : 1;
        for (CopyGeometry copy : copies) {
          copy.from += at * from[axis];
          copy.to += padded / block * to[axis] + padded % block * phase_stride;
          copy.add({blocks, block * from[axis], to[axis]});
          copy.add({phases, from[axis], phase_stride});
          finer.push_back(copy);
        }
        at += blocks * phases;
      }
      copies = std::move(finer);
    }
    return copies;
  }

 private:
  static constexpr int kMaxAxes = 4;  // as in TensorFlow

  int64_t margin(size_t i) const { return padded_size(0, margins_[2 * i], margins_[2 * i + 1]); }

  Shape block_;
  std::vector<int64_t> margins_;
};

template <bool kToBatch>
OpenSizes blocked_sizes(Inference& op) {
  OpenSizes sizes = op.sizes(0);
  const OpenSizes block = op.elements_as_sizes(1);
  const OpenSizes margins = op.elements_as_sizes(2);
  if (block.size() >= sizes.size() || margins.size() != 2 * block.size()) throw UnknownRank();
  for (size_t i = 0; i < block.size(); ++i) {
    const int64_t margin = size_sum(margins[2 * i], margins[2 * i + 1]);
    int64_t& size = sizes[i + 1];
    if constexpr (kToBatch) {
      sizes[0] = size_product(sizes[0], block[i]);
      size = size_quotient(size_sum(size, margin), block[i]);
    } else {
      sizes[0] = size_quotient(sizes[0], block[i]);
      size = margin < 0 ? kOpenSize : std::max(size_product(size, block[i]) - margin, kOpenSize);
    }
  }
  return sizes;
}

struct SpaceToBatch {
  void lower(Lowering& op) const {
    const Value space = op.input(0);
    const BatchBlocks blocks(op);
    const Shape batch = blocks.batch_shape(space.shape());
    op.output(assemble(op, {space, zero(op, space.dtype())}, batch,
                       embedding(space.shape(), batch, blocks.copies(space.shape(), batch)),
                       blocks.padding(space.shape(), batch, Padding::Way::kInto)));
  }
  static constexpr auto infer = blocked_sizes<true>;
};

struct BatchToSpace {
  void lower(Lowering& op) const {
    const Value batch = op.input(0);
    const BatchBlocks blocks(op);
    const Shape space = blocks.space_shape(batch.shape());
    std::vector<Copy> copies;
    for (const CopyGeometry& copy : blocks.copies(space, batch.shape())) {
      copies.push_back({0, copy.reversed()});
    }
    op.output(assemble(op, {batch}, space, copies,
                       blocks.padding(space, batch.shape(), Padding::Way::kOutOf)));
  }
  static constexpr auto infer = blocked_sizes<false>;
};

}  // namespace

template <>
void add_ops<OpFamily::kSpace>(OpTable& table) {
  table.add<BlockShuffle>("SpaceToDepth", "T -> T", /*to_depth=*/true);
  table.add<BlockShuffle>("DepthToSpace", "T -> T", /*to_depth=*/false);
  table.add<SpaceToBatch>("SpaceToBatchND", "T, Tblock_shape, Tpaddings -> T");
  table.add<BatchToSpace>("BatchToSpaceND", "T, Tblock_shape, Tcrops -> T");
}

}  // namespace treadle
