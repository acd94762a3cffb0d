#include <gmock/gmock.h>

#include "runtime/compile/passes.h"
#include "tests/support/text_program.h"

namespace treadle::test {
namespace {

TEST(AddBranch, ItFollowsEachStepThatNoOtherWaitsFor) {
  const std::string steps = R"(
    x: float32[4] = argument
    ok: bool[] = argument
    a: float32[4] = neg(x)
    b: float32[4] = exp(a)
    check = require_all(ok)
  )";
  EXPECT_EQ(TextProgram(steps + "export b").run(add_branch).lines().back(),
            "branch() after b, check");
  EXPECT_EQ(TextProgram(steps + "return b").run(add_branch).lines().size(), 3);
}

}  // namespace
}  // namespace treadle::test
