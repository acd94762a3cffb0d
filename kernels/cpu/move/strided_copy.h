#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/base/kernel_context.h"
#include "kernels/cpu/move/block.h"
#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle {

// A copy that is ready to run. Making one allocates nothing, so a kernel may do so as it runs.
class StridedCopy {
 public:
  StridedCopy(DType dtype, const CopyGeometry& geometry);

  double cost() const { return static_cast<double>(blocks_) * block_cost_; }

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
