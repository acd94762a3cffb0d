#pragma once

#include "runtime/compile/program.h"

namespace treadle {

// Asks the draft's plug-in about each step, before fusion, and sets Draft::Step::on_device.
void place_steps(Draft& draft);

// Asks again, after fusion, about the formulas that maps have merged into.
void confirm_placement(Draft& draft);

}  // namespace treadle
