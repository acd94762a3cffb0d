#pragma once

#include "runtime/compile/program.h"
#include "runtime/device/target.h"

namespace treadle {

// Decides from the kernels' costs which steps share their pieces with helpers, where a run polls
// for a stop, and, if `parallel` allows it, whether steps run side by side.
void schedule(Program& program, Plan& plan, bool parallel, const Tuning& tuning);

}  // namespace treadle
