#pragma once

#include "runtime/compile/program.h"

namespace treadle {

// Lets a convolution do the work of the steps that only frame its input and unframe its result,
// where that is cheaper; see kernels/work/padding.h.
void absorb_frames(Draft& draft);

}  // namespace treadle
