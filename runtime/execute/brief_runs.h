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
  // A trial of each way, and then the faster for a while.
  enum class Phase : uint8_t { kTryingAlone, kTryingTogether, kAlone, kTogether };

  void enter(Phase phase);

  Clock::time_point streak_start_;
  Clock::time_point start_;
  Clock::time_point end_;
  bool in_streak_ = false;
  Phase phase_ = Phase::kTryingAlone;
  int runs_ = 0;                  // of this phase, in streaks
  int decided_ = 0;               // batches that count towards this trial's verdict
  Clock::duration spent_{};       // on those runs
  Clock::duration batch_{};       // on the last few of them
  Clock::duration alone_{};       // on the best batch of the trial alone
  Clock::duration time_alone_{};  // after the latest trial, if it failed
};

}  // namespace treadle
