// Runs trials in child processes and watches them from outside. So a crash or a hang is a finding,
// and the watcher is not among the threads that it counts.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tools/cli/base/json.h"

namespace treadle::repro {

using cli::Json;
using Trial = std::function<Json()>;
using ThreadNames = std::map<int64_t, std::string>;  // by the system's id

// What became of one child.
struct Watched {
  Json answer;
  std::string fault;  // why there is no answer: an exception, a signal or the watchdog
  int peak_threads = 0;
  ThreadNames threads;  // every one that was seen

  bool finished() const { return fault.empty(); }
};

// Starts all children together, and samples their threads from /proc once per `period` and after
// their work. Throws Skip if a child does, or cannot be started. The caller must have one thread.
std::vector<Watched> watch_side_by_side(
    const std::vector<Trial>& trials,
    std::chrono::milliseconds period = std::chrono::milliseconds(1));

inline Watched watch(const Trial& trial) { return watch_side_by_side({trial}).front(); }

// In a child: unless it ends or calls this again within `patience`, it is killed as hung.
void set_watchdog(std::chrono::seconds patience);

// The threads that a process has now.
ThreadNames threads_of(int64_t process);

// Such as "repro (812), treadle-1 (813)".
std::string describe(const ThreadNames& threads);

}  // namespace treadle::repro
