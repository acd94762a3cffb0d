#include <fmt/format.h>
#include <gmock/gmock.h>

#include "runtime/compile/passes.h"
#include "tests/support/random_network.h"
#include "tests/support/text_program.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

std::vector<std::string> split(const std::string& program) {
  TextProgram text(program);
  return text.run(fuse_epilogues).run(fuse_formulas).run(split_batch, false).lines();
}

TEST(SplitBatch, AnImageGoesThroughAllLayersAndKeepsWhatIsWantedLater) {
  EXPECT_THAT(split(R"(
    x: float32[4,32,32,64] = argument
    w: float32[3,3,64,64] = weights
    a: float32[4,30,30,64] = convolution(x, w)
    b: float32[4,30,30,64] = tanh(a)
    y: float32[4,28,28,64] = convolution(b, w)
    return a
    return y)"),
              ElementsAre("a, y = split{4 images: o0 = convolution{3x3}(x[i], w); v0 = tanh(o0); "
                          "o1 = convolution{3x3}(v0, w)}"));
}

TEST(SplitBatch, StopsWhereAnImageHasTooFewRowsForTheWeights) {
  EXPECT_THAT(split(R"(
    x: float32[4,32,32,64] = argument
    w: float32[3,3,64,64] = weights
    dense: float32[57600,16] = weights
    a: float32[4,30,30,64] = convolution(x, w)
    b: float32[4,30,30,64] = tanh(a)
    flat: float32[4,57600] = view(b)
    y: float32[4,16] = matmul(flat, dense)
    return y)"),
              ElementsAre(StartsWith("b = split{4 images"), "y = matmul(flat, dense)"));
}

TEST(SplitBatch, TakesALayerOfFewRowsOnlyIfItIsASmallPartOfTheWork) {
  for (const int rows : {3, 300}) {
    const std::string program = fmt::format(R"(
      x: float32[64,{0},300] = argument
      w: float32[300,300] = weights
      flat: float32[{1},300] = view(x)
      a: float32[{1},300] = matmul(flat, w)
      b: float32[{1},300] = tanh(a)
      c: float32[{1},300] = matmul(b, w)
      images: float32[64,{2}] = view(c)
      last: float32[{2},1] = weights
      y: float32[64,1] = matmul(images, last)
      return y)",
                                            rows, 64 * rows, 300 * rows);
    EXPECT_EQ(split(program).size(), rows == 3 ? 4 : 1);
  }
}

TEST(SplitBatch, LeavesSmallImagesASingleOneAndFiltersThatAreFed) {
  for (const auto& [batch, size, filter] :
       {std::tuple(400, 4, "weights"), std::tuple(64, 8, "weights"), std::tuple(1, 64, "weights"),
        std::tuple(8, 64, "argument")}) {
    const std::string program = fmt::format(R"(
      x: float32[{0},{1},{1},64] = argument
      w: float32[3,3,64,64] = {3}
      a: float32[{0},{2},{2},64] = convolution(x, w)
      y: float32[{0},{2},{2},64] = tanh(a)
      return y)",
                                            batch, size, size - 2, filter);
    EXPECT_THAT(split(program), ElementsAre("a = convolution{3x3}(x, w)", "y = tanh(a)"));
  }
}

TEST(SplitBatch, GivesTheResultsOfTheWholeBatchAndTheSameBitsAtEveryBudget) {
  std::mt19937 random(2);
  int splits = 0;
  for (int round = 0; round < 400; ++round) {
    SCOPED_TRACE(round);
    const Tuning eager{
        .share_all_work = true, .make_every_pipeline = round % 2 == 0, .split_every_batch = true};
    RandomNetwork network(random, {2, 2, 3, 4, 7});
    const Graph graph = network.graph();
    const auto run = [&](int threads, const SessionOptions& options, Trace* trace) {
      const ScopedNumThreads budget(threads);
      return verifying_session(graph, options)
          .run(network.fetches, {{"x", network.input}}, {.trace = trace});
    };
    Trace trace;
    const std::vector<Tensor> want = run(1, {}, nullptr);
    const std::vector<Tensor> got = run(1, {.tuning = &eager}, &trace);
    const std::vector<Tensor> shared =
        run(round % 8 + 2, {.inter_op = round % 3, .tuning = &eager}, nullptr);
    splits += std::ranges::count(trace.events, 1, &Trace::Event::images) < std::ssize(trace.events);
    for (size_t i = 0; i < want.size(); ++i) {
      ASSERT_TRUE(near(got[i], want[i], 1e-4));
      ASSERT_TRUE(identical(shared[i], got[i]));
    }
  }
  EXPECT_GT(splits, 300);
}

}  // namespace
}  // namespace treadle::test
