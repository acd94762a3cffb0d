#include <gmock/gmock.h>

#include "runtime/compile/passes.h"
#include "tests/support/text_program.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> after_a_product(const std::string& rest) {
  TextProgram text(R"(
    x: float32[4,8] = argument
    w: float32[8,2] = weights
    bias: float32[2] = weights
    column: float32[4,1] = argument
    ok: bool[] = argument
    p: float32[4,2] = matmul(x, w))" +
                   rest);
  return text.run(fuse_epilogues).lines();
}

TEST(FuseEpilogues, AChainJoinsTheProductWhereItsOperandsAreReady) {
  EXPECT_THAT(after_a_product(R"(
    scale: float32[2] = exp(bias)
    check = require_all(ok)
    a: float32[4,2] = mul(scale, p) after check
    b: float32[4,2] = add(a, bias)
    y: float32[4,2] = relu(b)
    return y)"),
              ElementsAre("scale = exp(bias)", "check = require_all(ok)",
                          "y = relu(add(mul(matmul(x, w), scale), bias)) after check"));
}

TEST(FuseEpilogues, AProductThatIsFetchedAwaitedOrReadTwiceIsStored) {
  for (const std::string use :
       {"return p", "check = require_all(ok) after p", "z: float32[4,2] = neg(p)"}) {
    EXPECT_THAT(after_a_product("\n" + use + "\ny: float32[4,2] = relu(p)"),
                testing::IsSupersetOf({"p = matmul(x, w)", "y = relu(p)"}));
  }
}

TEST(FuseEpilogues, WhoeverWaitsForTheProductLaterWaitsForItsEpilogue) {
  EXPECT_THAT(after_a_product(R"(
    b: float32[4,2] = add(p, bias) after p
    y: float32[4,2] = relu(b)
    check = require_all(ok) after p
    return y)"),
              ElementsAre("y = relu(add(matmul(x, w), bias))", "check = require_all(ok) after y"));
}

TEST(FuseEpilogues, ChannelsMayLieAlongSeveralAxes) {
  const auto lines = [](const std::string& bias) {
    TextProgram text(R"(
      x: float32[3,8] = argument
      w: float32[8,6] = weights
      p: float32[3,6] = matmul(x, w)
      heads: float32[3,3,2] = view(p)
      bias: float32)" +
                     bias + R"( = weights
      y: float32[3,3,2] = add(heads, bias))");
    return text.run(fuse_epilogues).lines();
  };
  EXPECT_THAT(lines("[3,2]"), ElementsAre("y = add(matmul(x, w), bias)"));
  EXPECT_EQ(lines("[3,1,2]").size(), 2);
}

TEST(FuseEpilogues, AnOperandMustGoByChannelOrByElement) {
  EXPECT_THAT(after_a_product("\ny: float32[4,2] = add(p, column)"),
              ElementsAre("p = matmul(x, w)", "y = add(p, column)"));
}

}  // namespace
}  // namespace treadle::test
