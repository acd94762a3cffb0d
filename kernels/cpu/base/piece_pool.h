// The thread pool under a step's Eigen::ThreadPoolDevice. It owns no thread: the runtime implements
// it as a queue that the run's threads serve, so inter-op and intra-op work share one budget.
#pragma once

#include <unsupported/Eigen/CXX11/ThreadPool>

#include "graph/base/function_ref.h"
#include "kernels/cpu/base/kernel_context.h"

namespace treadle {

// Schedule() only queues: Eigen computes wrong results if it runs its task at once. Eigen's own
// blocking calls are not for use either, as they sleep until threads come that may never do so.
class PiecePool : public Eigen::ThreadPoolInterface {
 public:
  // Offers the one task that was scheduled to as many threads as `pieces` can occupy, runs `own`,
  // and waits for the threads that began the task. None may come, so `own` must be able to do all
  // the work. Neither may throw.
  virtual void run_beside(int64_t pieces, FunctionRef<void()> own) = 0;

  // The worker of the thread that calls.
  virtual Worker& worker() = 0;

  // To be asked between pieces. False if the budget has no room for this thread any more; never so
  // in `own`.
  virtual bool may_continue() = 0;
};

// Calls `step` with a device over `pool`. Keeps Eigen's slow Tensor header out of other files.
void with_device(PiecePool& pool, FunctionRef<void(const Eigen::ThreadPoolDevice&)> step);

}  // namespace treadle
