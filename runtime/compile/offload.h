// The parts of the pass `offload`.
#pragma once

#include <span>
#include <vector>

#include "runtime/compile/passes.h"
#include "runtime/plan/device_plan.h"

namespace treadle {

// Whether the device could do the step, before fusion.
bool fits_device(const Program& program, StepId id);

// Asks the device again, after fusion, about the formulas that maps have merged into, and gives its
// steps a cost.
void confirm_placement(Program& program);

// A device's steps that need nothing from the CPU between them, and the CPU's steps around them.
// Each list is in the program's order.
struct Segment {
  std::vector<StepId> before;  // on the CPU, which the device's steps need
  std::vector<StepId> steps;   // on the device
  std::vector<StepId> beside;  // on the CPU, while the device works
  std::vector<StorageId> uploads;
  std::vector<StorageId> downloads;
};

// Puts every live step in the earliest segment that it can be in. The last has no device steps, and
// only the last. Constants are not among the uploads, and nothing is copied twice.
std::vector<Segment> cut_into_segments(Program& program);

// Where a step of a device is queued.
struct StreamSlot {
  int stream = 0;
  std::vector<StepId> waits;  // for steps of other streams, that nothing else has it wait for
};

// Deals the steps from `first` on to at most `streams` streams, and adds the order of each stream
// to their `after`, so that the memory plan may rely on it. Both `first` and the last step go to
// stream 0; all the others follow the one and precede the other. Slots and waits count from
// `first`.
std::vector<StreamSlot> assign_streams(Program& program, StepId first, int streams);

// Makes the kernels of the segments' device steps, uploads their constants, and gives them streams
// and memory. Throws Error, naming the node.
DevicePlan plan_device(const Program& program, std::span<const Segment> segments,
                       const Target& target, int streams, WeightCache& weights);

}  // namespace treadle
