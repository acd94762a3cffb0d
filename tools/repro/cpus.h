// What the machine gives this job.
#pragma once

#include <algorithm>
#include <climits>

#include "treadle/threads.h"

namespace treadle::repro {

// The smallest of the job's limits, but at least the 2 that it takes to show anything.
inline int threads_to_use() {
  int threads = INT_MAX;
  for (const ThreadLimit& limit : thread_report().limits) {
    threads = std::min(threads, limit.threads.value_or(INT_MAX));
  }
  return std::max(threads, 2);
}

// Treadle takes more threads than this only during long steps.
inline int cpus_in_affinity() {
  const ThreadReport report = thread_report();
  const auto limit = std::ranges::find(report.limits, "affinity", &ThreadLimit::source);
  return limit == report.limits.end() ? INT_MAX : limit->threads.value_or(INT_MAX);
}

inline bool has_one_cpu() {
  return std::ranges::any_of(thread_report().limits, [](const ThreadLimit& limit) {
    return limit.threads == 1 && (limit.source == "affinity" || limit.source == "cgroup");
  });
}

}  // namespace treadle::repro
