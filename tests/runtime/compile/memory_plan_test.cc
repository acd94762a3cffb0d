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

TEST(PlanMemory, BuffersThatTakeTurnsHaveOneMiddleIfThreadsShareTheirSteps) {
  for (const auto& [threads, spares_memory] : {std::pair{1, false}, {2, false}, {2, true}}) {
    TextProgram text(R"(
      x: float32[512,8] = argument
      u: float32[8,512] = argument
      v: float32[512,64] = argument
      w: float32[64,256] = argument
      z: float32[256,8] = argument
      a: float32[512,512] = matmul(x, u)
      b: float32[512,64] = matmul(a, v)
      c: float32[512,256] = matmul(b, w)
      y: float32[512,8] = matmul(c, z)
      return y)");
    text.make_kernels().step("a").threads = threads;
    text.program.spares_memory = spares_memory;
    text.run(plan_memory);
    const auto middle = [&](const std::string& name) {
      return text.storage(name).place.offset + text.storage(name).bytes / 2;
    };
    EXPECT_EQ(middle("a") == middle("c"), threads > 1 && !spares_memory);
    EXPECT_EQ(text.program.arena_bytes,
              with_redzones(text.storage("a").bytes) + with_redzones(text.storage("b").bytes));
  }
}

}  // namespace
}  // namespace treadle::test
