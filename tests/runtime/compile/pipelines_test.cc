#include <fmt/format.h>
#include <gmock/gmock.h>

#include "runtime/compile/passes.h"
#include "tests/support/probe.h"
#include "tests/support/random_network.h"
#include "tests/support/text_program.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> pipelined(const std::string& program) {
  TextProgram text(program);
  return text.run(fuse_epilogues)
      .run(fuse_formulas)
      .run(choose_pipelines, false)
      .run(merge_pipelines)
      .lines();
}

TEST(FusePipelines, AFormulaStaysInTheCacheBetweenTwoProducts) {
  EXPECT_THAT(
      pipelined(R"(
    x: float32[4000,32] = argument
    w: float32[32,32] = weights
    p: float32[4000,32] = matmul(x, w)
    a: float32[4000,32] = tanh(p)
    y: float32[4000,32] = matmul(a, w)
    return y)"),
      ElementsAre("y = pipeline{s0 = matmul(x, w); s1 = tanh(s0); s2 = matmul(s1, w)}(s2)"));
}

TEST(FusePipelines, TakesThinBandsToHaveEnoughButNoneOfUnderTwoTiles) {
  for (const int rows : {196, 98}) {
    const std::string program = fmt::format(R"(
      x: float32[{0},64] = argument
      v: float32[64,512] = weights
      w: float32[512,64] = weights
      p: float32[{0},512] = matmul(x, v)
      a: float32[{0},512] = tanh(p)
      y: float32[{0},64] = matmul(a, w)
      return y)",
                                            rows);
    EXPECT_EQ(pipelined(program).size() == 1, rows == 196);
  }
}

TEST(FusePipelines, SmallStepsAndLargeWeightsAreLeftAlone) {
  for (const auto& [rows, columns] : {std::pair(4, 32), std::pair(4000, 4096)}) {
    const std::string program = fmt::format(R"(
      x: float32[{0},32] = argument
      w: float32[32,{1}] = weights
      p: float32[{0},{1}] = matmul(x, w)
      y: float32[{0},{1}] = tanh(p)
      return y)",
                                            rows, columns);
    EXPECT_THAT(pipelined(program), ElementsAre("p = matmul(x, w)", "y = tanh(p)"));
  }
}

TEST(Pipelines, GiveTheResultsOfTheirStepsAndTheSameBitsAtEveryBudget) {
  constexpr Tuning kEager{.share_all_work = true, .make_every_pipeline = true};
  std::mt19937 random(1);
  int fused = 0;
  for (int round = 0; round < 400; ++round) {
    SCOPED_TRACE(round);
    RandomNetwork network(random, {1, 1, 2, 3});
    const Graph graph = network.graph();
    const auto run = [&](int threads, const Tuning* tuning, Trace* trace) {
      const ScopedNumThreads budget(threads);
      return verifying_session(graph, {.tuning = tuning})
          .run(network.fetches, {{"x", network.input}}, {.trace = trace});
    };
    Trace apart;
    Trace together;
    const std::vector<Tensor> want = run(1, nullptr, &apart);
    const std::vector<Tensor> got = run(1, &kEager, &together);
    const std::vector<Tensor> shared = run(3, &kEager, nullptr);
    fused += together.events.size() < apart.events.size() ? 1 : 0;
    for (size_t i = 0; i < want.size(); ++i) {
      ASSERT_TRUE(near(got[i], want[i], 1e-4));
      ASSERT_TRUE(identical(shared[i], got[i]));
    }
  }
  EXPECT_GT(fused, 200);
}

// One row of it has no stride, and could take a shortcut that has no epilogue.
TEST(Pipelines, KeepTheEpilogueOfALongFilter) {
  std::mt19937 random(1);
  GraphBuilder b;
  const auto draw = [&](const Shape& shape) {
    return random_tensor(random, DType::kFloat32, shape);
  };
  b.add("c", "Conv2D", {b.placeholder("x", DType::kFloat32), b.constant(draw({1, 33, 2, 8}))},
        {{"strides", Ints{1, 2, 1, 1}}, {"padding", "SAME"}});
  b.add("y", "Tanh", {b.add("", "Relu", {b.add("", "BiasAdd", {"c", b.constant(draw({8}))})})});
  const Session session = verifying_session(b.build());
  const Session::Feeds feeds = {{"x", draw({1, 64, 2000, 2})}};
  EXPECT_TRUE(near(session.run({"y"}, feeds)[0], session.run({"y", "c"}, feeds)[0], 1e-4));
}

TEST(Pipelines, HideNoLargeTensorFromTheMemoryLimit) {
  GraphBuilder b;
  const std::string column = b.add(
      "", "Reshape",
      {b.add("", "Softmax", {b.placeholder("x", DType::kFloat32)}), b.constant(ints({-1, 1}))});
  const std::string distances = b.add("", "Sub", {column, b.placeholder("row", DType::kFloat32)});
  b.add("y", "Sum", {b.add("", "Abs", {distances}), b.constant(number(1))});
  const Session::Feeds feeds = {{"x", Tensor::zeros(DType::kFloat32, {16, 4096})},
                                {"row", Tensor::zeros(DType::kFloat32, {1, 8192})}};
  Trace trace;
  verifying_session(b.build(), {.memory_limit = 50 << 20}).run({"y"}, feeds, {.trace = &trace});
  // With the softmax's 16 rows as its bands, each would hold 128 MB.
  EXPECT_EQ(trace.events.front().op, "Softmax");
  EXPECT_THAT(trace.events.front().fused, testing::Not(testing::Contains("y")));
}

}  // namespace
}  // namespace treadle::test
