#pragma once

#include <vector>

#include "cuda/kernels/kernels.h"

namespace treadle::cuda {

// A reduction as a tree of passes that the shape alone decides, so that its bits are repeatable.
class TreeReduction {
 public:
  struct View {
    int64_t outer, length, inner;
  };

  // `task` gives the function, the type and the divisor.
  TreeReduction(View view, ReduceTask task, Workspace& workspace);

  void launch(Stream& stream, const void* input, const DeviceOperands& operands) const;

 private:
  struct Pass {
    ReduceTask task;
    int64_t threads;
    size_t result;  // in the workspace, for all but the last
  };

  std::vector<Pass> passes_;
};

}  // namespace treadle::cuda
