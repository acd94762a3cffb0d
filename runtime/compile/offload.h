#pragma once

#include "graph/ir/weight_cache.h"
#include "runtime/compile/program.h"
#include "runtime/device/target.h"

namespace treadle {

// Takes the device's steps out of a fused program. Each segment of them leaves two steps in their
// place: one that uploads its inputs and queues it, and one that waits for it and downloads its
// outputs. So the host's memory plan knows no device. Sets Plan::device, if any
// step is on it, and its share of the plan's sizes.
void offload(Program& program, Plan& plan, const Target& target, bool parallel,
             WeightCache& weights);

}  // namespace treadle
