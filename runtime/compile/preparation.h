#pragma once

#include "graph/ir/weight_cache.h"
#include "runtime/compile/program.h"

namespace treadle {

// Calls Kernel::prepare() for a step, and notes the scratch that it asks for. Without `weights`,
// nothing is packed.
void prepare_step(Program& program, StepId step, Kernel& kernel, WeightCache* weights,
                  size_t memory_limit);

}  // namespace treadle
