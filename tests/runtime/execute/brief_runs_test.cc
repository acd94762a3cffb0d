#include "runtime/execute/brief_runs.h"

#include <gtest/gtest.h>

namespace treadle {
namespace {

using std::chrono::microseconds;

// The share of `count` runs that are shared, on a clock of the test's own. The first `useless`
// shared ones take as long as alone.
double shared_part(int gap, int alone, int together, int useless = 0, int count = 50'000) {
  BriefRuns runs;
  BriefRuns::Clock::time_point now{std::chrono::seconds(1)};
  int shared = 0;
  for (int run = 0; run < count; ++run, now += microseconds(gap)) {
    const bool shares = runs.begin(now);
    shared += shares ? 1 : 0;
    runs.end(now += microseconds(shares && shared > useless ? together : alone));
  }
  return static_cast<double>(shared) / count;
}

TEST(BriefRuns, AreSharedOnlyBackToBackAndOnlyIfThatIsFaster) {
  constexpr int kLongRun = 1'000'000;  // in which the early, closer trials count for little
  EXPECT_GT(shared_part(1, 80, 50), 0.95);
  EXPECT_LT(shared_part(1, 80, 80, 0, kLongRun), 0.07);
  EXPECT_LT(shared_part(1, 80, 120, 0, kLongRun), 0.02);
  EXPECT_EQ(shared_part(100, 80, 50), 0);
}

TEST(BriefRuns, WaitForAHelperThatIsSlowToGetACpuOfItsOwn) {
  EXPECT_GT(shared_part(1, 80, 50, /*useless=*/1000), 0.95);
}

TEST(BriefRuns, AreSoonTriedAgainAfterAFirstFailure) {
  EXPECT_GT(shared_part(1, 80, 50, /*useless=*/2000), 0.95);
}

TEST(BriefRuns, OneRunThatIsInterruptedOrLuckyDecidesNothing) {
  const auto shared_runs = [](int odd_run, int odd_time) {
    BriefRuns runs;
    BriefRuns::Clock::time_point now{std::chrono::seconds(1)};
    int shared = 0;
    for (int run = 0; run < 1500; ++run) {
      const bool shares = runs.begin(now);
      shared += shares ? 1 : 0;
      runs.end(now += microseconds(run == odd_run ? odd_time : shares ? 100 : 90));
    }
    return shared;
  };
  // The trial ends when it has lost 12 ms, or 10 us in each of 1,200 runs.
  for (int run = 0; run < 40; ++run) {
    EXPECT_LT(shared_runs(run, 1000), 1250) << run;
    EXPECT_LT(shared_runs(run, 1), 1250) << run;
  }
}

}  // namespace
}  // namespace treadle
