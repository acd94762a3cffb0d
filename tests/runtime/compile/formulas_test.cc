#include <gmock/gmock.h>

#include "runtime/compile/passes.h"
#include "tests/support/text_program.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;

TEST(FuseFormulas, AResultThatIsUsedTwiceIsComputedOnce) {
  TextProgram text(R"(
    x: float32[4] = argument
    a: float32[4] = neg(x)
    b: float32[4] = sigmoid(a)
    y: float32[4] = mul(a, b)
    return y)");
  EXPECT_THAT(text.run(fuse_formulas).lines(),
              ElementsAre("y = let t0 = neg(x) in mul(t0, sigmoid(t0))"));
}

TEST(FuseFormulas, WhatIsBroadcastOrFetchedStaysAStep) {
  TextProgram text(R"(
    x: float32[4,2] = argument
    row: float32[2] = argument
    small: float32[2] = exp(row)
    fetched: float32[4,2] = add(x, small)
    y: float32[4,2] = neg(fetched)
    return y, fetched)");
  EXPECT_THAT(text.run(fuse_formulas).lines(),
              ElementsAre("small = exp(row)", "fetched = add(x, small)", "y = neg(fetched)"));
}

TEST(FuseFormulas, WhatCanFailStaysAStep) {
  TextProgram text(R"(
    i: int32[4] = argument
    a: int32[4] = neg(i)
    q: int32[4] = div(i, a)
    y: int32[4] = abs(q)
    return y)");
  EXPECT_THAT(text.run(fuse_formulas).lines(),
              ElementsAre("a = neg(i)", "q = div(i, a)", "y = abs(q)"));
}

}  // namespace
}  // namespace treadle::test
