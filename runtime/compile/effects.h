#pragma once

#include "graph/base/function_ref.h"
#include "runtime/compile/program.h"

namespace treadle {

// Orders the steps that use one piece of state, such as a TensorArray, as they were lowered. Only
// those that read it may run side by side. So no result depends on the schedule, even if the graph
// has no edge between them.
void order_effects(Program& program);

// Calls `visit` with each two such steps that must keep their order, the earlier one first.
void for_each_conflict(const Program& program, FunctionRef<void(StepId, StepId)> visit);

}  // namespace treadle
