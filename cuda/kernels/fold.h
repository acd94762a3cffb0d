#pragma once

#include <vector>

#include "cuda/kernels/kernels.h"

namespace treadle::cuda {

// A fold as a tree of passes that the shape alone decides, so that its bits are repeatable.
class Folding {
 public:
  // `task` gives the function, the type, the divisor, `length` and `inner`.
  Folding(FoldTask task, int64_t outer, Workspace& workspace);

  void launch(Stream& stream, const void* input, const DeviceOperands& operands) const;

 private:
  struct Pass {
    FoldTask task;
    int64_t threads;
    size_t result;  // in the workspace, for all but the last
  };

  std::vector<Pass> passes_;
};

}  // namespace treadle::cuda
