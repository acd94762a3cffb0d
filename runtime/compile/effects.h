#pragma once

#include "runtime/compile/program.h"

namespace treadle {

// Orders the steps that use one piece of state, such as a TensorArray, as they were lowered. Only
// those that read it may run side by side. So no result depends on the schedule, even if the graph
// has no edge between them.
void order_effects(Program& program);

}  // namespace treadle
