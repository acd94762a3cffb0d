#include "runtime/execute/brief_runs.h"

#include <algorithm>
#include <utility>

namespace treadle {
namespace {

constexpr std::chrono::microseconds kLongestGap{20};  // a helper stays awake for longer
constexpr std::chrono::microseconds kLongStreak{300};

// Runs are timed in batches. The first of a trial only warms the caches.
constexpr int kBatchRuns = 4;

// One batch could be lucky, or be interrupted. So the best of this many alone has to be beaten this
// many times in a row.
constexpr int kDecidingBatches = 2;

// A system that saves power wakes a helper on the caller's own CPU, and may take 90 ms to move it.
// So a trial of sharing goes on for that long, unless it loses much.
constexpr std::chrono::milliseconds kLongestTrial{120};
constexpr std::chrono::milliseconds kMostLost{12};

// From one trial to the next. One that fails has taken long, and a core for nothing. But that core
// may have been busy only for a moment, so the time alone grows with each failure in a row.
constexpr std::chrono::milliseconds kTimeTogether{50};
constexpr std::chrono::milliseconds kLeastTimeAlone{30};
constexpr std::chrono::milliseconds kMostTimeAlone{2000};

}  // namespace

bool BriefRuns::begin(Clock::time_point now) {
  if (now - end_ > kLongestGap) streak_start_ = now;
  start_ = now;
  in_streak_ = now - streak_start_ > kLongStreak;
  return in_streak_ && (phase_ == Phase::kTryingTogether || phase_ == Phase::kTogether);
}

void BriefRuns::end(Clock::time_point now) {
  end_ = now;
  if (!in_streak_) return;
  batch_ += now - start_;
  if (++runs_ % kBatchRuns != 0) return;
  const Clock::duration batch = std::exchange(batch_, {});
  spent_ += batch;
  if (runs_ == kBatchRuns) return;
  switch (phase_) {
    case Phase::kTryingAlone:
      alone_ = decided_ == 0 ? batch : std::min(alone_, batch);
      if (++decided_ == kDecidingBatches) enter(Phase::kTryingTogether);
      return;
    case Phase::kTryingTogether:
      // For less than a tenth, another core is not worth taking.
      decided_ = 10 * batch < 9 * alone_ ? decided_ + 1 : 0;
      if (decided_ == kDecidingBatches) {
        time_alone_ = {};
        return enter(Phase::kTogether);
      }
      if (spent_ >
          std::min<Clock::duration>(kLongestTrial, runs_ / kBatchRuns * alone_ + kMostLost)) {
        time_alone_ = std::clamp<Clock::duration>(4 * time_alone_, kLeastTimeAlone, kMostTimeAlone);
        enter(Phase::kAlone);
      }
      return;
    case Phase::kAlone:
    case Phase::kTogether:
      if (spent_ > (phase_ == Phase::kAlone ? time_alone_ : kTimeTogether)) {
        enter(Phase::kTryingAlone);
      }
      return;
  }
}

void BriefRuns::enter(Phase phase) {
  phase_ = phase;
  runs_ = 0;
  decided_ = 0;
  spent_ = {};
}

}  // namespace treadle
