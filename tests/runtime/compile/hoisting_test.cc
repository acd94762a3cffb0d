// Slices, strides and averages that move ahead of the steps before them.
#include <algorithm>

#include "tests/support/ops.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

class Hoisting : public testing::Test {
 protected:
  std::string draw(const Shape& shape) {
    return b.constant(random_tensor(random, DType::kFloat32, shape));
  }
  int64_t between(int64_t low, int64_t high) { return random_int(random, low, high); }

  std::string conv(const std::string& name, const std::string& x, const Shape& filter,
                   int64_t tall = 1, int64_t wide = 1, const char* padding = "SAME",
                   int64_t dilation = 1) {
    return b.add(name, "Conv2D", {x, draw(filter)},
                 {{"strides", Ints{1, tall, wide, 1}},
                  {"dilations", Ints{1, dilation, dilation, 1}},
                  {"padding", std::string(padding)}});
  }
  std::string dense(const std::string& name, const std::string& x, int64_t in, int64_t out) {
    return b.add("", "BiasAdd", {b.add(name, "BatchMatMulV2", {x, draw({in, out})}), draw({out})});
  }
  std::string slice(const std::string& x, const Ints& begin, const Ints& end, const Ints& steps) {
    const auto list = [&](const Ints& values) {
      return b.constant(longs({std::ssize(values)}, values));
    };
    return b.add("", "StridedSlice", {x, list(begin), list(end), list(steps)});
  }

  // Fetching `whole` as well keeps all of it. Returns how many elements the step of `node` writes
  // otherwise, as a share of those that it writes then.
  double share_of(const std::string& node, const std::string& whole, const std::string& result) {
    const Graph graph = std::exchange(b, {}).build();
    EXPECT_FALSE(placement_of(graph, "cpu", {result}).plan.empty());
    const Session session = verifying_session(graph);
    const auto run = [&](const std::vector<std::string>& fetches) {
      Trace trace;
      const Tensor got = session.run(fetches, {}, {.trace = &trace})[0];
      std::ranges::reverse(trace.events);  // a copy of the step's input may bear its name too
      const auto event = std::ranges::find_if(trace.events, [&](const Trace::Event& each) {
        return each.name == node || std::ranges::count(each.fused, node) > 0;
      });
      const Shape shape = trace.events.at(event - trace.events.begin()).shape.value_or(Shape());
      return std::pair(got, static_cast<double>(shape.elements()));
    };
    const auto [got, fewer] = run({result});
    const auto [want, all] = run({result, whole});
    EXPECT_TRUE(near(got, want));
    return fewer / all;
  }

  std::mt19937 random{1};
  GraphBuilder b;
};

TEST_F(Hoisting, AResidualBlockComputesOnlyThePixelsThatTheNextStrideReads) {
  for (int round = 0; round < 80; ++round) {
    SCOPED_TRACE(round);
    const int64_t channels = between(2, 20);
    const int64_t tall = between(2, 3);
    const int64_t wide = between(1, 3);
    const bool is_valid = round % 3 == 0;
    const std::string x = draw({between(1, 3), between(9, 12), between(9, 12), channels});
    const std::string inner =
        conv("inner", x, {3, 3, channels, 8}, 1, 1, is_valid ? "VALID" : "SAME", between(1, 2));
    std::string y = conv("", b.add("", "Tanh", {inner}), {1, 1, 8, channels});
    y = b.add("", "Relu", {is_valid ? y : b.add("", "AddV2", {y, x})});
    const std::string sum = b.add("", "AddV2",
                                  {conv("", y, {1, 1, channels, 5}, tall, wide),
                                   conv("", y, {1, 1, channels, 5}, tall, wide)});
    EXPECT_LE(share_of("inner", y, sum), 0.6);
  }
}

TEST_F(Hoisting, AConvolutionTakesTheStrideAndDownsamplesWhatItsEpilogueAdds) {
  const std::string x = draw({2, 13, 12, 16});
  const std::string y =
      b.add("", "AddV2", {conv("inner", x, {3, 3, 16, 16}, 2, 1), draw({2, 7, 12, 16})});
  EXPECT_DOUBLE_EQ(share_of("inner", y, conv("", y, {1, 1, 16, 4}, 2, 2)), 4.0 / 7 / 2);
}

TEST_F(Hoisting, ReadersThatWantOtherRowsKeepThemAll) {
  const std::string y = conv("inner", draw({1, 12, 12, 8}), {1, 1, 8, 8});
  const auto flat = [&](int64_t stride) {
    return b.add("", "Sum", {conv("", y, {1, 1, 8, 8}, stride, stride), b.constant(ints({1, 2}))});
  };
  const std::string sum = b.add("", "AddV2", {flat(2), flat(3)});
  EXPECT_EQ(share_of("inner", y, sum), 1);
}

TEST_F(Hoisting, OnlyTheSlicedTokensPassTheLastLayers) {
  for (int round = 0; round < 60; ++round) {
    SCOPED_TRACE(round);
    const int64_t batch = between(1, 3);
    const int64_t tokens = between(8, 13);
    const int64_t width = between(14, 20);
    const std::string x = draw({batch, tokens, width});
    const std::string hidden = b.add("", "Softmax", {dense("inner", x, width, 24)});
    const std::string gated = b.add("", "Mul", {hidden, draw({batch, tokens, 1})});
    const std::string y = b.add(
        "", "ConcatV2",
        {b.add("", "AddV2", {dense("", gated, 24, width), x}), hidden, b.constant(number(2))});
    const int64_t first = between(3, tokens - 3);
    const int64_t step = std::array{1, 2, -1, -2}[round % 4];
    const int64_t last = round % 3 == 0 ? first + (step > 0 ? 1 : -1) : first + (step > 0 ? 3 : -3);
    const std::string some = slice(y, {0, first, 0}, {batch, last, width + 24}, {1, step, 1});
    const double share = share_of("inner", y, dense("", some, width + 24, 3));
    EXPECT_LT(share, 0.4);
  }
}

TEST_F(Hoisting, ASliceThatIsNoStrideOrCutsTheChannelsLeavesAConvolutionWhole) {
  for (const auto& [begin, channels] : {std::pair(Ints{0, 1, 0, 0}, 8), {Ints{0, 0, 0, 4}, 4}}) {
    const std::string y = conv("inner", draw({1, 10, 10, 8}), {3, 3, 8, 8});
    const std::string some = slice(y, begin, {1, 10, 10, 8}, {1, 2, 2, 1});
    EXPECT_EQ(share_of("inner", y, conv("", some, {1, 1, channels, 2})), 1);
  }
}

TEST_F(Hoisting, AnAverageComesBeforeAnAffineLayerButNoOther) {
  for (int round = 0; round < 40; ++round) {
    SCOPED_TRACE(round);
    const Shape shape{between(1, 3), between(6, 11), between(6, 11), 32};
    std::string y = b.add("", "BiasAdd", {conv("inner", draw(shape), {1, 1, 32, 32}), draw({32})});
    y = b.add("", "AddV2", {b.add("", "Mul", {y, draw({32})}), draw(shape)});
    const bool is_affine = round % 4 < 2;
    if (!is_affine) y = b.add("", "Relu", {y});
    const std::string average =
        round % 2 == 0 ? b.add("", "Mean", {y, b.constant(ints({1, 2}))}, {{"keep_dims", true}})
                       : b.add("", "AvgPool", {y},
                               {{"ksize", Ints{1, 3, 2, 1}},
                                {"strides", Ints{1, 2, 2, 1}},
                                {"padding", std::string(between(0, 1) == 0 ? "SAME" : "VALID")}});
    EXPECT_EQ(share_of("inner", y, conv("", average, {1, 1, 32, 3})) < 0.4, is_affine);
  }
}

// With few rows these take dot products, or are cut along their depth.
TEST_F(Hoisting, AProductKeepsItsEpilogueWhenItsAlgorithmChanges) {
  for (const auto& [depth, transposed] : {std::pair(4096, false), {256, true}}) {
    const std::string product =
        b.add("inner", "MatMul",
              {draw({600, depth}), draw(transposed ? Shape{64, depth} : Shape{depth, 64})},
              {{"transpose_b", transposed}});
    std::string y = b.add("", "Mul", {b.add("", "BiasAdd", {product, draw({64})}), draw({64})});
    y = b.add("", "Relu6", {b.add("", "AddV2", {b.add("", "Relu", {y}), draw({600, 64})})});
    EXPECT_LT(share_of("inner", y, dense("", slice(y, {7, 0}, {9, 64}, {1, 1}), 64, 3)), 0.01);
  }
  const std::string y = conv("inner", draw({1, 12, 12, 8}), {1, 1, 8, 256});
  const std::string narrow = b.add("", "BiasAdd", {conv("", y, {1, 1, 256, 2}, 2, 2), draw({2})});
  EXPECT_EQ(share_of("inner", y, b.add("", "Relu", {narrow})), 0.25);
}

TEST_F(Hoisting, AFusedStepMayWaitForALaterOne) {
  const std::string product = b.add("inner", "MatMul", {draw({64, 32}), draw({32, 32})});
  const std::string later = b.add("", "Softmax", {b.add("", "Softmax", {draw({4, 4})})});
  const std::string y = b.add("", "Relu", {product, "^" + later});
  EXPECT_EQ(share_of("inner", y, dense("", slice(y, {0, 0}, {64, 32}, {8, 1}), 32, 3)), 0.125);
}

TEST_F(Hoisting, ASumIsNoAverageSinceItWouldAddTheBiasOnce) {
  const std::string y = dense("inner", draw({2, 30, 32}), 32, 32);
  const std::string sum = b.add("", "Sum", {y, b.constant(number(1))});
  EXPECT_EQ(share_of("inner", y, dense("", sum, 32, 3)), 1);
}

TEST_F(Hoisting, AllOfAProductRunsIfOnlyItsMeanOrSomeRowsAreFetched) {
  std::string y = dense("inner", draw({64, 32}), 32, 32);
  EXPECT_EQ(
      share_of("inner", y, b.add("", "Tanh", {b.add("", "Mean", {y, b.constant(number(0))})})), 1);
  y = dense("inner", draw({64, 32}), 32, 32);
  EXPECT_EQ(share_of("inner", y, b.add("", "Tanh", {slice(y, {0, 0}, {64, 32}, {8, 1})})), 1);
}

}  // namespace
}  // namespace treadle::test
