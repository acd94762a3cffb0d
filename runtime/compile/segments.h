#pragma once

#include <vector>

#include "runtime/compile/program.h"

namespace treadle {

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

}  // namespace treadle
