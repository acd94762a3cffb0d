#pragma once

#include <span>
#include <vector>

#include "runtime/compile/program.h"

namespace treadle {

// Moves maps into the epilogue of the product or convolution that they follow, and merges the rest
// into formulas. Every live node is still computed, exactly once. No map is left afterwards.
void fuse(Program& program);

struct BoundFormula {
  Formula formula;
  std::vector<ValueId> inputs;
};

// The formula of some maps, in order, whose outputs have one shape but for axes of size 1.
BoundFormula formula_of(const Program& program, std::span<const StepId> maps);

}  // namespace treadle
