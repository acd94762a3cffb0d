#pragma once

#include "graph/ir/module.h"

namespace treadle {

// TensorFlow runs the stateful nodes of a function even if no result needs them, and TensorFlow 1
// does not list them. This adds to each function's targets those whose effect could be seen.
void keep_side_effects(Library& library);

}  // namespace treadle
