#pragma once

#include <chrono>
#include <cstdint>

namespace treadle {

// Decides whether to share the steps of a plan that is over before a sleeping helper could arrive.
//
// That can pay only while the plan runs back to back, as in a loop, and the helper stays awake.
// Even then it depends on how far apart the cores are, so both ways are timed now and then. No
// result depends on the choice.
class BriefRuns {
 public:
  using Clock = std::chrono::steady_clock;

  // Whether to share the run that starts now. Follow it with end().
  bool begin(Clock::time_point now);
  void end(Clock::time_point now);

 private:
  Clock::time_point streak_start_;
  Clock::time_point start_;
  Clock::time_point end_;
  bool in_streak_ = false;
  bool shares_ = false;       // in the run at hand
  bool sharing_pays_ = true;  // as last measured
  uint32_t runs_ = 0;         // in streaks, since the last trial began
  Clock::duration alone_{};   // the times of a trial's two halves
  Clock::duration together_{};
};

}  // namespace treadle
