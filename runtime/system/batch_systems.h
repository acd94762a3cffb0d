// What SLURM, LSF, Grid Engine, PBS and Torque have given the job on this host.
#pragma once

#include "runtime/system/ranks.h"
#include "runtime/system/thread_limit.h"

namespace treadle {

struct BatchShare {
  ThreadLimits limits;
  bool allows_for_ranks = false;  // one of them does, so the CPUs need no dividing otherwise
};

// This process's share, as one of `ranks`.
BatchShare find_batch_share(const LocalRanks& ranks);

}  // namespace treadle
