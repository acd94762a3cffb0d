// Times several runners of a call, from their common start until the last is done. Each makes the
// call once before, to warm up. The calling thread is one of them, so N runners are N tasks to the
// system.
#pragma once

#include <cstdint>

#include "tools/cli/call/bound_call.h"

namespace treadle::cli {

struct Lap {
  double seconds = 0;
  double cpu_seconds = 0;  // of this process
};

// The threads share `calls` among them. `call` must not have run, or they would share its results.
Lap race_threads(const BoundCall& call, int threads, int64_t calls);

// Each process makes `calls` calls.
Lap race_processes(BoundCall call, int processes, int64_t calls);

}  // namespace treadle::cli
