#pragma once

#include "runtime/compile/program.h"

namespace treadle {

// A result is written straight into the caller's tensor where it can be, and else copied there.
void place_results(Program& program, const Function& function);

// What a later stage or a loop is given has memory of its own. So it is passed on without a copy,
// is freed after its last reader, and holds no arena.
void place_blocks(Program& program);

}  // namespace treadle
