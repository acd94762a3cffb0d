#pragma once

#include <chrono>
#include <cstdint>

#include "tools/cli/base/console.h"

namespace treadle::cli {

// Says on standard error how many rows are done: in one line on a terminal, and in a log with a
// new line twice a minute.
class RowProgress {
 public:
  explicit RowProgress(int64_t total);

  void update(int64_t done);

 private:
  int64_t total_;
  bool on_terminal_;
  std::chrono::steady_clock::time_point start_;
  double due_seconds_;  // from `start_`
  ProgressLine line_;
};

}  // namespace treadle::cli
