// An OpenMP runtime that is told to bind its threads pins the main thread to one of its *places*,
// which it has cut from the CPUs that the process had until then.
#pragma once

#include "runtime/system/affinity.h"

namespace treadle {

// All the places of the loaded runtimes that have pinned the main thread to `main_thread`. An
// affinity that someone else has set, such as taskset or a batch system, comes back as it is.
CpuSet before_openmp_pinned(const CpuSet& main_thread);

}  // namespace treadle
