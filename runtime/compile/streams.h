#pragma once

#include <span>
#include <vector>

#include "runtime/compile/program.h"

namespace treadle {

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

}  // namespace treadle
