#pragma once

#include <atomic>
#include <cstdint>

#include "treadle/treadle.h"

namespace treadle::soak {

// A session whose variables all callers write and read. Each step turns a matrix by one column, so
// the matrix tells exactly whether it belongs to the count of steps. Thread-safe.
class Training {
 public:
  Training();

  // These throw what the run throws.
  void step(const RunOptions& options);
  void evaluate(const RunOptions& options) const;

  // With no run under way. Each step that has returned must count, and none that has thrown.
  void check_count() const;

 private:
  Session session_;
  PreparedCall step_;
  std::atomic<int64_t> steps_ = 0;
};

}  // namespace treadle::soak
