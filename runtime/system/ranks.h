// The processes that one launcher, such as srun or mpirun, has started on this host. SLURM calls
// them tasks, and MPI ranks.
#pragma once

#include <string>

#include "runtime/system/affinity.h"
#include "runtime/system/thread_limit.h"

namespace treadle {

struct LocalRanks {
  int count = 1;       // this process included
  std::string source;  // the variable that gave a count above 1
  ThreadLimits skipped;

  bool are_slurm_tasks() const { return source.starts_with("SLURM_"); }

  // Turns CPUs that all the ranks have in common into one rank's share, which is at least 1.
  void divide(MaybeLimit& limit) const;
};

LocalRanks find_local_ranks();

// One rank's share of the CPUs of the launcher, which are those that it has bound the ranks to or
// left them all. `own` are this process's, and `root` goes in front of every path.
ThreadLimit share_of_launchers_cpus(const LocalRanks& ranks, const CpuSet& own,
                                    const std::string& root);

}  // namespace treadle
