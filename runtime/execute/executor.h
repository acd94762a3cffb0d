#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "runtime/execute/run.h"
#include "runtime/plan/plan.h"

namespace treadle {

class BoundPlan;

// The parallel executor's state for one step. Kept between runs, so that a run allocates none.
struct Progress {
  std::atomic<int32_t> waiting_for;  // predecessors that have not finished
  int32_t next;                      // in the list of steps that a thread runs itself
};

// Runs the steps of `plan` on `operands`. `context` gives the thread's worker, the stop signal and
// the run's memory; `progress` has an element per vertex. Throws what the first step in serial
// order to fail throws, with the node's name put to an Error, and only once no thread is in a step
// any more.
void execute(const Plan& plan, void* const* operands, std::span<Progress> progress,
             BoundPlan& bound_plan, Run& run, const KernelContext& context);

}  // namespace treadle
