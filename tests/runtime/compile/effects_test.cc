#include <gmock/gmock.h>

#include "runtime/compile/passes.h"
#include "tests/support/text_program.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;

TEST(OrderEffects, AWriteWaitsForAllBeforeItAndReadsOnlyForTheWrite) {
  TextProgram text(R"(
    a: resource[] = argument
    b: resource[] = argument
    i: int32[] = argument
    first = array_write(a, i, i)
    m: int32[] = array_size(a)
    n: int32[] = array_size(a)
    other = array_write(b, i, i)
    second = array_write(a, i, i))");
  EXPECT_THAT(
      text.run(order_effects).lines(),
      ElementsAre("first = array(a, i, i)", "m = array(a) after first", "n = array(a) after first",
                  "other = array(b, i, i)", "second = array(a, i, i) after first, m, n"));
}

}  // namespace
}  // namespace treadle::test
