#pragma once

#include <span>

#include "graph/ir/weight_cache.h"
#include "runtime/compile/segments.h"
#include "runtime/device/target.h"
#include "runtime/plan/device_plan.h"

namespace treadle {

// Makes the kernels of the segments' device steps, uploads their constants, and gives them streams
// and memory. Throws Error, naming the node.
DevicePlan plan_device(const Program& program, std::span<const Segment> segments,
                       const Stage& stage, const Target& target, int streams, WeightCache& weights);

}  // namespace treadle
