// What the machine, its cgroups, the batch system and the environment allow this process.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "runtime/system/thread_limit.h"

namespace treadle {

struct DetectedBudget {
  int threads = 1;
  std::string decided_by;
  std::vector<ThreadLimit> limits;
};

// TREADLE_NUM_THREADS if it is usable, else the smallest limit. Reads every source anew. The
// `helpers` that Treadle holds now count as room, not as tasks of the host's. Tests give
// a `root` that holds a /proc and a /sys of their own.
DetectedBudget detect_budget(int helpers, const std::string& root = {});

// The positive count that an environment variable holds, or else 0.
int count_in_environment(const char* variable);

// Bytes: the smallest of the machine's memory, and the process's limits on address space and data.
size_t memory_allowed_by_system();

// Bytes: the smallest limit of the process's cgroups, or SIZE_MAX.
size_t memory_allowed_by_cgroups(const std::string& root = {});

}  // namespace treadle
