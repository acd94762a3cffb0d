// The lists in which batch systems say how many slots a job has on each host. Each function gives
// this host's, as a limit that is named for `variable`.
#pragma once

#include "runtime/system/thread_limit.h"

namespace treadle {

// The variable holds "HOST SLOTS HOST SLOTS ...".
MaybeLimit slots_in_pairs(const char* variable);

// The variable holds a host's name once for each of its slots.
MaybeLimit slots_in_names(const char* variable);

// The variable names a file, whose lines are "HOST SLOTS ..." or, for one slot, "HOST".
MaybeLimit slots_in_host_file(const char* variable);

}  // namespace treadle
