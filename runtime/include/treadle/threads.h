// The thread budget, N: one for the whole process. Treadle holds at most N-1 helper threads, and
// the caller is the Nth. Everything here may be called from any thread, also during runs, and none
// of it starts a thread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "treadle/export.h"

namespace treadle {

// Sets N, whatever the machine's limits. 0 returns to TREADLE_NUM_THREADS or else the smallest
// limit found. Idle helpers over the new budget have exited when this returns, and busy ones exit
// after their current step or piece. Throws Error, and changes nothing, if `threads` is negative.
TREADLE_API void set_num_threads(int threads);
TREADLE_API int get_num_threads();

// What set_num_threads() was last given: 0 while N is the default. Giving it to set_num_threads()
// later restores the setting, where get_num_threads() would turn a default into an explicit N.
TREADLE_API int get_explicit_num_threads();

// Sets N until the end of a scope, then restores what was set before, or that nothing was. N is
// still the whole process's, so scopes on several threads must end in the reverse order of their
// beginnings. Throws as set_num_threads() does.
class TREADLE_API ScopedNumThreads {
 public:
  explicit ScopedNumThreads(int threads);
  ~ScopedNumThreads();
  ScopedNumThreads(const ScopedNumThreads&) = delete;
  ScopedNumThreads& operator=(const ScopedNumThreads&) = delete;

 private:
  int previous_;
};

// One source of a limit on N.
struct ThreadLimit {
  std::string source;          // such as "affinity", "cgroup" or "SLURM_CPUS_PER_TASK"
  std::optional<int> threads;  // nothing if the source was skipped
  std::string detail;          // what was read, or why it was skipped
};

struct ThreadInfo {
  int64_t id = 0;  // the system's
  std::string name;
  bool treadle = false;
};

struct ThreadReport {
  int budget = 1;
  std::string decided_by;  // "set_num_threads", or the source of one of `limits`
  std::vector<ThreadLimit> limits;
  int64_t helpers_started = 0;      // since the process began
  int64_t refused_starts = 0;       // helpers that the system would not start
  std::string refusal;              // its reason for the last of them
  std::vector<ThreadInfo> threads;  // every thread of the process
};

TREADLE_API ThreadReport thread_report();

}  // namespace treadle

// For threadpoolctl and other C callers. They never throw, and a negative count is ignored.
extern "C" {
TREADLE_API int treadle_get_num_threads();
TREADLE_API void treadle_set_num_threads(int threads);
}
