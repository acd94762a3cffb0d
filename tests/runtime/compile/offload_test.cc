#include <gmock/gmock.h>

#include <limits>

#include "runtime/compile/passes.h"
#include "tests/support/text_program.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> offloaded(std::string_view source) {
  TextProgram text(source);
  text.program.device = &text_device();
  WeightCache weights;
  return text.run(place_steps)
      .run(offload, text.plan, Target{.tuning = {.verify = true}}, true, weights)
      .lines();
}

TEST(Offload, AStepOfTheCpuEndsASegmentAndNothingIsCopiedTwice) {
  EXPECT_THAT(offloaded(R"(
    x: float32[4,4] = argument
    w: float32[4,4] = weights
    a: float32[4,4] = matmul(x, w)
    b: float32[4,4] = matmul(a, x)
    s: float32[4,4] = softmax(b)
    c: float32[4,4] = matmul(s, a)
    y: float32[4,4] = matmul(c, x)
    return y)"),
              ElementsAre("launch(x)", "b = finish(x) after launch", "s = softmax(b)",
                          "launch(s) after b", "y = finish(s) after launch"));
}

// Lowering drops the steps of a node that must wait for the next stage, but not their values.
TEST(Offload, PassesOverTheValuesOfDroppedSteps) {
  TextProgram text(R"(
    x: float32[4,4] = argument
    y: float32[4,4] = matmul(x, x)
    return y)");
  text.program.device = &text_device();
  text.program.add_value({}, {Place::Kind::kArena}, std::numeric_limits<StepId>::max());
  WeightCache weights;
  EXPECT_THAT(text.run(place_steps).run(offload, text.plan, Target(), true, weights).lines(),
              ElementsAre("launch(x)", "y = finish(x) after launch"));
}

TEST(Offload, TheCpuWorksBetweenALaunchAndItsFinish) {
  EXPECT_THAT(offloaded(R"(
    x: float32[4,4] = argument
    beside: float32[4,4] = softmax(x)
    before: float32[4,4] = softmax(x)
    y: float32[4,4] = matmul(before, before)
    return y, beside)"),
              ElementsAre("before = softmax(x)", "launch(before)", "beside = softmax(x)",
                          "y = finish(before) after launch, beside"));
}

}  // namespace
}  // namespace treadle::test
