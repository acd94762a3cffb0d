#include "runtime/execute/brief_runs.h"

namespace treadle {
namespace {

constexpr std::chrono::microseconds kLongestGap{20};  // a helper stays awake for longer
constexpr std::chrono::microseconds kLongStreak{300};

// A trial is this many runs alone and as many shared, of which the first half only warm the caches.
constexpr uint32_t kTrialRuns = 8;
constexpr uint32_t kPeriod = 512;

}  // namespace

bool BriefRuns::begin(Clock::time_point now) {
  if (now - end_ > kLongestGap) streak_start_ = now;
  start_ = now;
  in_streak_ = now - streak_start_ > kLongStreak;
  shares_ = in_streak_ && (runs_ < 2 * kTrialRuns ? runs_ >= kTrialRuns : sharing_pays_);
  return shares_;
}

void BriefRuns::end(Clock::time_point now) {
  end_ = now;
  if (!in_streak_) return;
  if (runs_ < 2 * kTrialRuns && runs_ % kTrialRuns >= kTrialRuns / 2) {
    (shares_ ? together_ : alone_) += now - start_;
  }
  runs_ = (runs_ + 1) % kPeriod;
  if (runs_ != 2 * kTrialRuns) return;
  sharing_pays_ = 10 * together_ < 9 * alone_;  // or another core is not worth taking
  alone_ = together_ = {};
}

}  // namespace treadle
