#include <gmock/gmock.h>

#include "runtime/compile/passes.h"
#include "tests/support/text_program.h"

namespace treadle::test {
namespace {

TEST(MarkSparseInputs, MarksProductsOfARelusResultWithWeights) {
  TextProgram text(R"(
    x: float32[4,4] = argument
    w: float32[4,4] = weights
    first: float32[4,4] = matmul(x, w)
    r: float32[4,4] = relu(first)
    of_epilogue: float32[4,4] = matmul(r, w)
    of_feed: float32[4,4] = matmul(r, x)
    s: float32[4,4] = relu6(x)
    of_formula: float32[4,4] = matmul(s, w)
    t: float32[4,4] = tanh(s)
    of_tanh: float32[4,4] = matmul(t, w))");
  text.run(fuse_epilogues).run(fuse_formulas).run(mark_sparse_inputs);
  const auto is_marked = [&](const char* name) {
    return text.step(name).does<work::Matmul>()->sparse_input;
  };
  for (const char* name : {"of_epilogue", "of_formula"}) EXPECT_TRUE(is_marked(name)) << name;
  for (const char* name : {"r", "of_feed", "of_tanh"}) EXPECT_FALSE(is_marked(name)) << name;
}

// The text has no words for these two steps, so they take the places of others.
TEST(MarkSparseInputs, MarksAConcatenationThatIsLargelyAOneHot) {
  TextProgram text(R"(
    index: float32[4,1] = argument
    narrow: float32[4,6] = argument
    wide: float32[4,20] = argument
    w: float32[16,4] = weights
    v: float32[30,4] = weights
    x: float32[4,10] = argument
    y: float32[4,16] = argument
    z: float32[4,30] = argument
    hot: float32[4,10] = tanh(x)
    largely: float32[4,16] = tanh(y)
    hardly: float32[4,30] = tanh(z)
    of_largely: float32[4,4] = matmul(largely, w)
    of_hardly: float32[4,4] = matmul(hardly, v))");
  text.step("hot").work = work::OneHot{};
  text.step("largely").work = text.step("hardly").work = work::Concatenation{};
  text.step("hot").inputs = {text.value("index")};
  text.step("largely").inputs = {text.value("narrow"), text.value("hot")};
  text.step("hardly").inputs = {text.value("wide"), text.value("hot")};
  mark_sparse_inputs(text.program);
  EXPECT_TRUE(text.step("of_largely").does<work::Matmul>()->sparse_input);
  EXPECT_FALSE(text.step("of_hardly").does<work::Matmul>()->sparse_input);
}

}  // namespace
}  // namespace treadle::test
