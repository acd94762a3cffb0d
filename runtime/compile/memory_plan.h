#pragma once

#include "runtime/compile/program.h"

namespace treadle {

// Gives an offset to each storage and scratch of the arena, and sets the arena's size. Needs
// Program::find_readers().
//
// A buffer takes the bytes of an earlier one only if all that touch the earlier one are sure to
// have finished: in a parallel plan, if they are ancestors of its writer. Mere order would not do,
// as branches may overtake one another.
void plan_memory(Program& program);

}  // namespace treadle
