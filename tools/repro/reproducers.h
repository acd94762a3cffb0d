// One function per report. Each does its work in child processes, and judges what it sees of them.
// Each may throw Skip.
#pragma once

#include <optional>

#include "tools/repro/check.h"

namespace treadle::repro {

struct Settings {
  bool quick;                  // shrinks the sizes, and judges no times
  std::optional<int> threads;  // at least 2, in place of the budget that a reproducer would take
};

Checks thread_limit(const Settings& settings);
Checks thread_starved(const Settings& settings);
Checks threadpoolctl(const Settings& settings);
Checks oom_deadlock(const Settings& settings);
Checks weak_scaling(const Settings& settings);

}  // namespace treadle::repro
