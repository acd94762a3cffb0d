#pragma once

#include "runtime/compile/program.h"

namespace treadle {

// Lets a convolution do the work of the copies that only pad its input and crop its result, where
// that is cheaper; see kernels/work/padding.h.
void absorb_padding(Program& program);

}  // namespace treadle
