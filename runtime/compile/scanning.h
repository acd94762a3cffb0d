#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/compile/node_lowering.h"

namespace treadle {

// Lowers a loop of the form in graph/passes/scans.h to work::Scan, if constants and shapes settle
// how many passes it has, and the program's device, if any, has a kernel for it. Its results then
// have static shapes, and end no stage.
//
// A long scan is cut into *chunks* of passes, each a step with the product of its own items. So
// the products stay in the cache, and a layer that reads another's results needs only the chunk in
// hand: stacked layers overlap, as any independent steps do.
//
// Returns the last values of the loop's variables, or nothing and no step.
//
// A scan has no effect and cannot fail, so nobody can tell whether it has waited for a control
// edge, and TensorFlow ties each layer to the end of the one before with those. Its steps wait
// only for their data. Instead it adds to `awaited` the steps that its results' readers must
// follow.
std::optional<std::vector<ValueId>> lower_as_scan(Program& program, NodeLowering& op, NodeId loop,
                                                  std::span<const ValueId> inputs,
                                                  std::vector<StepId>& awaited);

}  // namespace treadle
