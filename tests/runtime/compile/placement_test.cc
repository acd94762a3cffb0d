#include <gmock/gmock.h>

#include "runtime/compile/passes.h"
#include "tests/support/text_program.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;

TEST(PlaceSteps, TheDeviceGetsWhatItSupportsButNoShapeArithmetic) {
  TextProgram text(R"(
    x: float32[4,4] = argument
    size: int32[2] = argument
    twice: int32[2] = add(size, size)
    p: float32[4,4] = matmul(x, x)
    s: float32[4,4] = softmax(p)
    counts: int32[4,4] = cast(s)
    y: int32[4,4] = neg(counts)
    return y, twice)");
  text.program.device = &text_device();
  EXPECT_THAT(text.run(place_steps).lines(),
              ElementsAre("twice = add(size, size)", "p = matmul(x, x) on device", "s = softmax(p)",
                          "counts = cast(s) on device", "y = neg(counts) on device"));
}

TEST(PlaceSteps, FusionMakesOnlyWorkThatTheDeviceSupports) {
  TextProgram text(R"(
    x: float32[4,4] = argument
    p: float32[4,4] = matmul(x, x)
    a: float32[4,4] = add(p, x)
    y: float32[4,4] = relu(a)
    return y)");
  text.program.device = &text_device();
  EXPECT_THAT(text.run(place_steps).run(fuse_epilogues).run(fuse_formulas).lines(),
              ElementsAre("p = matmul(x, x) on device", "y = relu(add(p, x)) on device"));
}

}  // namespace
}  // namespace treadle::test
