#include <gmock/gmock.h>

#include "runtime/compile/passes.h"
#include "runtime/plan/redzones.h"
#include "tests/support/text_program.h"

namespace treadle::test {
namespace {

TEST(PlanMemory, AFormulaWorksInPlaceOnlyOnWhatNothingElseWillRead) {
  TextProgram text(R"(
    x: float32[8,8] = argument
    a: float32[8,8] = matmul(x, x)
    b: float32[8,8] = neg(a)
    c: float32[8,8] = matmul(a, b)
    d: float32[8,8] = neg(c)
    y: float32[8,8] = matmul(d, d)
    return y)");
  text.make_kernels().run(plan_memory);
  EXPECT_NE(text.storage("b").place.offset, text.storage("a").place.offset);
  EXPECT_EQ(text.storage("d").place.offset, text.storage("c").place.offset);
}

TEST(PlanMemory, BranchesShareBytesOnlyInASerialPlan) {
  for (const bool parallel : {false, true}) {
    TextProgram text(R"(
      x: float32[8,8] = argument
      a: float32[8,8] = matmul(x, x)
      y: float32[8,8] = matmul(a, a)
      b: float32[8,8] = matmul(x, x)
      z: float32[8,8] = matmul(b, b)
      return y, z)");
    text.program.parallel = parallel;
    text.make_kernels().run(plan_memory);
    EXPECT_EQ(text.storage("a").place.offset == text.storage("b").place.offset, !parallel);
  }
}

TEST(PlanMemory, AChainTakesTurnsWithTwoBuffersEvenInAParallelPlan) {
  TextProgram text(R"(
    x: float32[8,8] = argument
    a: float32[8,8] = matmul(x, x)
    b: float32[8,8] = matmul(a, x)
    c: float32[8,8] = matmul(b, x)
    d: float32[8,8] = matmul(c, x)
    y: float32[8,8] = matmul(d, x)
    return y)");
  text.program.parallel = true;
  text.make_kernels().run(plan_memory);
  EXPECT_EQ(text.program.arena_bytes, 2 * with_redzones(text.storage("a").bytes));
}

}  // namespace
}  // namespace treadle::test
