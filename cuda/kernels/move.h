#pragma once

#include <optional>

#include "cuda/stream.h"
#include "kernels/work/copy.h"

namespace treadle::cuda {

// A copy that is ready to launch. Its threads follow the geometry's axes, innermost last.
class Move {
 public:
  // `alignment` divides both addresses of every launch. No size is 0.
  Move(const CopyGeometry& geometry, size_t element_size, size_t alignment);

  void launch(Stream& stream, const void* from, void* to) const;

 private:
  void take_tiles();

  CopyTask task_;
  std::optional<TransposeTask> transpose_;  // which then has the place of `task_`
  int64_t from_;                            // in bytes
  int64_t to_;
  int64_t threads_ = 1;
};

}  // namespace treadle::cuda
