#pragma once

#include "runtime/compile/program.h"

namespace treadle {

// Turns a finished program into the flat tables of its plan, and takes its kernels.
void lay_out(Program& program, Plan& plan);

}  // namespace treadle
