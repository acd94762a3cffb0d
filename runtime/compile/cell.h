#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/compile/node_lowering.h"

namespace treadle {

// One pass of a scan, lowered and fused as a program of its own.
struct Cell {
  // What an input of the scan is given.
  struct Source {
    ValueId value;  // of the outer program: an invariant, a whole sequence, or a first state
    bool is_sequence = false;
  };

  work::Scan scan;  // but for its number of passes
  std::vector<Source> sources;
  // For each variable of the loop, the output of the scan that has its values, or kNone for a
  // counter. A state and the list of its values share one, so that no pass copies it.
  std::vector<int> outputs;
  std::vector<NodeId> nodes;  // that its steps compute, as the cell's routine numbers them
};

// `inputs` are the loop's, in `outer`, which gains values but no steps. Nothing if a run must tell
// a shape or a branch, a state changes its shape, a step may fail or has an effect, or the tensors
// of a pass are so large that they should share memory. The loop then runs as any other, and
// reports any fault.
std::optional<Cell> lower_cell(Program& outer, const Routine::Loop& loop,
                               std::span<const ValueId> inputs, const NodeLowering& op);

}  // namespace treadle
