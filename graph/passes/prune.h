#pragma once

#include <map>

#include "graph/ir/function.h"

namespace treadle {

// Where to cut a function out of a larger one.
struct Boundary {
  int num_arguments = 0;
  std::map<Edge, int> feeds;  // tensors that become arguments; several may become the same one
  Edges results;
  NodeIds targets;
  // Whether nodes are to read past any Identity that waits for nothing else. One that reads a
  // variable has a meaning, so there must be none.
  bool skips_identities = false;
};

// The nodes that the boundary's results and targets need, short of its feeds. A control edge from a
// fed placeholder or loop variable counts as met. Each node comes after its inputs, NextIteration
// nodes aside, and otherwise in the order it had. Throws Error if there is a cycle without a
// NextIteration.
Function prune(const Function& function, const Boundary& boundary);
Function prune(Function&& function, const Boundary& boundary);

// The same, keeping the function's own arguments, results and targets.
Function prune(Function function);

}  // namespace treadle
