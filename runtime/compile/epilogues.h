#pragma once

#include "runtime/compile/program.h"

namespace treadle {

// Moves maps into the epilogue of the product or convolution that they follow.
void fuse_epilogues(Program& program);

}  // namespace treadle
