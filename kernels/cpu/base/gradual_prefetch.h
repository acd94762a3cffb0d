#pragma once

#include <array>
#include <cstdint>

#include "graph/base/interval.h"

namespace treadle {

// Asks for runs of memory a few cache lines at a time. A kernel that reads, computes and writes by
// turns would otherwise leave the memory idle for one part, and the multipliers for the others.
class GradualPrefetch {  // NOLINT(cppcoreguidelines-pro-type-member-init): add() writes the runs
 public:
  // A smaller tensor is likely to be near the core already.
  static constexpr bool pays_for(int64_t floats) { return floats > 1 << 18; }

  // Runs past the first few hundred are left out.
  void add(const float* begin, int64_t count) {
    if (size_ == runs_.size() || count <= 0) return;
    runs_[size_++] = {begin, begin + count};
    lines_ += ceil_div(count, kLine);
  }

  // After the last add(): how many calls of step() are to ask for all.
  void divide(int64_t steps) { lines_ = ceil_div(lines_, steps); }

  void step() {
    for (int64_t left = lines_; left > 0 && next_ < size_;) {
      auto [at, end] = runs_[next_];
      for (; at < end && left > 0; at += kLine, --left) __builtin_prefetch(at, 0, 2);
      runs_[next_].begin = at;
      if (at >= end) ++next_;
    }
  }

 private:
  static constexpr int64_t kLine = 16;

  struct Run {
    const float* begin;
    const float* end;
  };

  std::array<Run, 256> runs_;
  size_t size_ = 0;
  size_t next_ = 0;
  int64_t lines_ = 0;
};

}  // namespace treadle
