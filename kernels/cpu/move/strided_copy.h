// The one loop nest behind transposes, slices, tiles, pads and their kin.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/base/kernel_context.h"
#include "kernels/cpu/move/block.h"
#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle {

using Strides = std::array<int64_t, Shape::kMaxRank>;

// Those of a dense, row-major tensor, in elements.
Strides strides_of(const Shape& shape);

// Which elements go where, in elements: for each index along the axes, in any order,
//   destination[to + sum(index * axis.to)] = source[from + sum(index * axis.from)].
// Strides may be negative, and those of the source 0. A plain value that never allocates.
struct CopyGeometry {
  // Tile and SpaceToBatchND make two axes of each of a tensor's.
  static constexpr int kMaxAxes = 2 * Shape::kMaxRank;

  int64_t from = 0;
  int64_t to = 0;
  int rank = 0;
  std::array<CopyAxis, kMaxAxes> axes{};

  // Every element of `shape`, under these strides.
  static CopyGeometry of(const Shape& shape, const Strides& from, const Strides& to);

  // The source's first element to all of a dense tensor.
  static CopyGeometry filling(const Shape& shape) { return of(shape, {}, strides_of(shape)); }

  void add(const CopyAxis& axis) { axes.at(rank++) = axis; }
  int64_t elements() const;

  // The copy that takes the elements back.
  CopyGeometry reversed() const;

  // The same copy by the fewest axes, in the destination's order.
  CopyGeometry collapsed() const;
};

// A copy that is ready to run. Making one allocates nothing, so a kernel may do so as it runs.
class StridedCopy {
 public:
  // Throws Error for lists, which are not plain bytes.
  StridedCopy(DType dtype, const CopyGeometry& geometry);

  double cost() const { return static_cast<double>(blocks_) * block_cost_; }

  // A geometry that moves the same elements. The copy must not be empty.
  CopyGeometry geometry(DType dtype) const;

  void run(const KernelContext& context, const std::byte* source, std::byte* destination) const {
    if (blocks_ == 1) {
      loops_(block_, source + from_, destination + to_);
    } else {
      context.parallel_ranges(blocks_, grain_, [&](int64_t begin, int64_t end) {
        copy_blocks(begin, end, source + from_, destination + to_);
      });
    }
  }

 private:
  void copy_blocks(int64_t begin, int64_t end, const std::byte* from, std::byte* to) const;

  int64_t blocks_ = 0;
  int64_t from_ = 0;  // in bytes, as are all strides here
  int64_t to_ = 0;
  CopyBlock loops_ = nullptr;
  Block block_{};
  int64_t rows_ = 0;  // of the plane that is cut into blocks
  int64_t columns_ = 0;
  int64_t grain_ = 1;
  double block_cost_ = 0;
  // The loops over blocks, innermost first: along a plane's columns, its rows, then over planes.
  int depth_ = 0;
  std::array<CopyAxis, CopyGeometry::kMaxAxes + 2> outer_;
};

}  // namespace treadle
