#pragma once

#include "graph/ir/weight_cache.h"
#include "runtime/device/target.h"
#include "runtime/compile/program.h"

namespace treadle {

// Takes the device's steps out of a fused draft. Each segment of them leaves two steps in their
// place: one that uploads its inputs and queues it, and one that waits for it and downloads its
// outputs. So the executor and the host's memory plan know no device. Sets Plan::device, if any
// step is on it, and its share of the plan's sizes.
void offload(Draft& draft, Plan& plan, const Target& target, bool parallel, WeightCache& weights);

}  // namespace treadle
