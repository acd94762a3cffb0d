#include "runtime/execute/brief_runs.h"

#include <gtest/gtest.h>

namespace treadle {
namespace {

using std::chrono::microseconds;

// How many of 1,000 runs are shared, on a clock of the test's own.
int count_shared(int gap, int alone, int together) {
  BriefRuns runs;
  BriefRuns::Clock::time_point now{std::chrono::seconds(1)};
  int shared = 0;
  for (int run = 0; run < 1000; ++run, now += microseconds(gap)) {
    const bool shares = runs.begin(now);
    shared += shares ? 1 : 0;
    runs.end(now += microseconds(shares ? together : alone));
  }
  return shared;
}

TEST(BriefRuns, AreSharedOnlyBackToBackAndOnlyIfThatIsFaster) {
  EXPECT_GT(count_shared(1, 80, 50), 950);
  EXPECT_LT(count_shared(1, 80, 100), 20);
  EXPECT_EQ(count_shared(100, 80, 50), 0);
}

}  // namespace
}  // namespace treadle
