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

}  // namespace
}  // namespace treadle::test
