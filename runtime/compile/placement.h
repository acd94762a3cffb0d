#pragma once

#include "runtime/compile/program.h"

namespace treadle {

// Asks the program's device about each step, before fusion, and sets Program::Step::on_device.
void place_steps(Program& program);

// Asks again, after fusion, about the formulas that maps have merged into, and gives the device's
// steps a cost.
void confirm_placement(Program& program);

}  // namespace treadle
