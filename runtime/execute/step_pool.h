#pragma once

#include "runtime/execute/run.h"

namespace treadle {

// Runs a step's kernel with an Eigen device whose pool is the run's job. `context` has its
// operands, and its worker is a member of that job. Returns the most pieces that it offered at
// once.
int64_t run_shared(const Plan& plan, size_t step, Run& run, KernelContext context);

}  // namespace treadle
