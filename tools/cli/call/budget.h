// The thread budget, in the command's words.
#pragma once

#include <string>

#include "treadle/threads.h"

namespace treadle::cli {

// thread_report(), with the option named where the library names its own function.
ThreadReport command_thread_report();

// Such as "2 threads of a budget of 4 (decided by affinity)".
std::string describe_threads_used(const ThreadReport& report);

// One line on standard error, if the system would not start a helper.
void warn_of_refusals(const ThreadReport& report);

}  // namespace treadle::cli
