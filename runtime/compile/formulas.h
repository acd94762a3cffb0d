#pragma once

#include <span>
#include <vector>

#include "runtime/compile/program.h"

namespace treadle {

// Whether `reader` is a map that can be fused with `writer`: it runs on the same device, cannot
// fail, and takes each element of the output of `writer` exactly once.
bool maps_in_step(const Program& program, const Program::Step& writer, const Program::Step& reader);

struct BoundFormula {
  Formula formula;
  std::vector<ValueId> inputs;
};

// The formula of some maps, in order, whose outputs broadcast to that of the last.
BoundFormula formula_of(const Program& program, std::span<const StepId> maps);

}  // namespace treadle
