#pragma once

#include "graph/ir/weight_cache.h"
#include "runtime/compile/program.h"

namespace treadle {

// Asks the CPU for the kernel of each step that does work. Both throw Error, naming the node.
void make_kernels(Program& program, const Function& function, const KernelOptions& options);

// Lets the kernels build their tables, which the plan charges to `memory`, and pack their weights.
void prepare_kernels(Program& program, Plan& plan, WeightCache& weights, MemoryAccount& memory);

// Calls Kernel::prepare() for a step, and notes the scratch that it asks for. Without `weights`,
// nothing is packed.
void prepare_step(Program& program, StepId step, Kernel& kernel, WeightCache* weights,
                  size_t memory_limit);

}  // namespace treadle
