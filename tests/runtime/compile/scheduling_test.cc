#include <gmock/gmock.h>

#include "runtime/compile/passes.h"
#include "tests/support/text_program.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;

// Two chains that meet, with a cost in nanoseconds for each step.
TextProgram scheduled(double left, double right, bool parallel = true) {
  TextProgram text(R"(
    x: float32[4,4] = argument
    left: float32[4,4] = softmax(x)
    right: float32[4,4] = softmax(x)
    y: float32[4,4] = matmul(left, right)
    return y)");
  text.step("left").traits.cost = left;
  text.step("right").traits.cost = right;
  text.step("y").traits.cost = 100;
  text.run(schedule, text.plan, parallel, Tuning());
  return text;
}

TEST(Schedule, CostlyBranchesRunSideBySideAndTheLongerGoesFirst) {
  const TextProgram text = scheduled(1e6, 2e6);
  const std::vector<Plan::Vertex>& vertices = text.plan.vertices;
  ASSERT_EQ(vertices.size(), 3);
  EXPECT_THAT(vertices[0].successors, ElementsAre(2));
  EXPECT_EQ(vertices[2].predecessors, 2);
  EXPECT_GT(vertices[1].priority, vertices[0].priority);
  EXPECT_TRUE(vertices[2].cheap);
}

TEST(Schedule, APlanIsSerialUnlessEnoughLiesOffTheCriticalPath) {
  EXPECT_FALSE(scheduled(100, 100).program.parallel);
  EXPECT_FALSE(scheduled(1e6, 100).program.parallel);
  EXPECT_FALSE(scheduled(1e6, 1e6, /*parallel=*/false).program.parallel);
}

TEST(Schedule, OnlyCostlyStepsAreSharedOrPolledFor) {
  TextProgram text = scheduled(1e6, 100);
  EXPECT_TRUE(text.step("left").threads > 1 && text.step("left").checkpoint);
  EXPECT_FALSE(text.step("right").threads > 1 || text.step("right").checkpoint);
}

TEST(Schedule, ACheapStepStaysWithTheThreadsThatWroteItsLargeInput) {
  for (const double cost : {100.0, 1e6}) {
    TextProgram text(R"(
      x: float32[256,256] = argument
      a: float32[256,256] = softmax(x)
      y: float32[256,256] = softmax(a)
      z: float32[256,256] = matmul(y, x)
      return z)");
    text.step("a").traits.cost = cost;
    text.step("y").traits.cost = 100;
    text.step("z").traits.cost = 1e6;
    text.run(schedule, text.plan, true, Tuning());
    EXPECT_EQ(text.step("y").threads > 1, cost > 100);
  }
}

}  // namespace
}  // namespace treadle::test
