#pragma once

#include <vector>

#include "runtime/execute/run.h"

namespace treadle {

// Runs a step's kernel with an Eigen device whose pool is the run's job. `context` has its
// operands, and its worker is a member of that job. If the run is traced, returns the step's
// parallel regions.
std::vector<Trace::Region> run_shared(const Plan& plan, size_t step, Run& run,
                                      KernelContext context, ThreadGroup group);

// Calls `work` with a context that has no operands, for work that is no step and is not traced.
void with_threads(Run& run, FunctionRef<void(const KernelContext&)> work);

}  // namespace treadle
