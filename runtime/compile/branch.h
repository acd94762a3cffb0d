#pragma once

#include "runtime/compile/program.h"

namespace treadle {

// Ends a program that hands values over with a kBranch, which follows every other step.
void add_branch(Program& program);

}  // namespace treadle
