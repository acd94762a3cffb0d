#pragma once

#include <span>

#include "graph/ir/weight_cache.h"
#include "runtime/compile/program.h"
#include "runtime/device/target.h"

namespace treadle {

// Lowers, fuses and lays out one stage. With `parallel`, its steps may run side by side if that is
// worth it; results are the same either way. Throws Error, naming the node, if the arguments do not
// fit. The plan charges its tables to `memory`, whose limit also bounds the constants that have to
// be spread out or packed. One whose bytes() are over that limit must not run. Weights are packed
// on `threads`, if those are given.
PlanRef make_plan(const StageRef& stage, std::span<const Argument> arguments, bool parallel,
                  WeightCache& weights, MemoryAccount& memory, const Target& target = {},
                  const KernelContext* threads = nullptr);

// The same for the stage of `plan`, but it stops short of the layout.
Program run_passes(Plan& plan, std::span<const Argument> arguments, bool parallel,
                   WeightCache& weights, MemoryAccount& memory, const Target& target,
                   const KernelContext* threads = nullptr);

}  // namespace treadle
