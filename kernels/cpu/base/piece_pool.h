// The thread pool under a step's Eigen::ThreadPoolDevice. It owns no thread: the runtime implements
// it as a queue that the run's threads serve, so inter-op and intra-op work share one budget.
#pragma once

#include <optional>
#include <unsupported/Eigen/CXX11/ThreadPool>

#include "graph/base/function_ref.h"
#include "kernels/cpu/base/kernel_context.h"

namespace treadle {

// Schedule() only queues: Eigen computes wrong results if it runs its task at once. Eigen's own
// blocking calls are not for use either, as they sleep until threads come that may never do so.
class PiecePool : public Eigen::ThreadPoolInterface {
 public:
  struct Loop {
    int64_t pieces;
    int64_t most_pieces;  // that more threads would have cut the work into
    double lead_in;       // see KernelContext::run_pieces()
  };

  // Has the one task that was scheduled run until all the pieces are done, here and on any threads
  // that come. The task must not throw.
  virtual void run_task(const Loop& loop) = 0;

  // For the task: its thread's worker, and the pieces that it must run before it returns.
  virtual Worker& worker() = 0;
  virtual std::optional<int64_t> next_piece() = 0;
};

// Calls `step` with a device over `pool`. Keeps Eigen's slow Tensor header out of other files.
void with_device(PiecePool& pool, FunctionRef<void(const Eigen::ThreadPoolDevice&)> step);

}  // namespace treadle
