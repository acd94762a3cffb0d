#pragma once

#include "graph/ir/function.h"
#include "graph/ir/op_declaration.h"

namespace treadle {

// Whether it is an Enter, an Exit, a LoopCond or a NextIteration.
bool marks_a_loop(const Node& node);

// Replaces each Enter/Exit frame of a pruned function by one kLoopOp node, so that no cycle is
// left. The result is pruned. Throws Error if a frame is no well-formed loop, loops nest too
// deeply, or a result lies inside one.
Function recover_loops(Function function, OpLookup ops);

}  // namespace treadle
