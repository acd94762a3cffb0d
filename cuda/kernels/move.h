#pragma once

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
  CopyTask task_;
  int64_t from_;  // in bytes
  int64_t to_;
  int64_t threads_ = 1;
};

}  // namespace treadle::cuda
