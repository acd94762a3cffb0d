#pragma once

#include "runtime/api/session_core.h"

namespace treadle {

// Does for a new session what TensorFlow's loader would: runs the initializers of the variables
// that no checkpoint has, and then the model's init or main op.
//
// A part that fails must not keep the rest of the model from running. So it takes the values from
// the variables that it might have written, and a run that needs one of those gives its error.
void set_up(SessionCore& session, RandomStreams& streams);

}  // namespace treadle
