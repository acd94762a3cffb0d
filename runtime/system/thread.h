// Threads as the operating system sees them.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/system/affinity.h"
#include "treadle/threads.h"

namespace treadle {

// Starts a joinable thread with this much stack, all signals blocked but those of its own faults,
// and the process's affinity rather than the calling thread's. Returns 0, or the errno with which
// the system refused.
int start_thread(pthread_t& thread, void* (*main)(void*), void* argument, size_t stack_bytes);

int64_t this_thread_id();
std::string this_thread_name();

// A small number that is the calling thread's own, to spread threads over shards of shared state.
unsigned thread_number();

// Every thread of the process, by id. `treadle` is left false.
std::vector<ThreadInfo> process_threads();

}  // namespace treadle
