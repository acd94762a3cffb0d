// Convolutions that take over the Pad, SpaceToBatchND and BatchToSpaceND around them.
#include <algorithm>

#include "runtime/compile/passes.h"
#include "tests/support/ops.h"
#include "tests/support/text_program.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

TEST(AbsorbPadding, OnlyAPadThatNothingElseReadsBecomesPartOfTheConvolution) {
  const std::string steps = R"(
    x: float32[1,4,4,2] = argument
    zero: float32[] = weights
    w: float32[3,5,2,2] = weights
    padded: float32[1,6,8,2] = pad(x, zero)
    y: float32[1,4,4,2] = convolution(padded, w)
  )";
  EXPECT_THAT(TextProgram(steps + "return y").run(absorb_padding).lines(),
              testing::ElementsAre("y = convolution{3x5 pad=1x2}(x, w)"));
  EXPECT_THAT(TextProgram(steps + "return y, padded").run(absorb_padding).lines(),
              testing::ElementsAre("padded = copies(x, zero)", "y = convolution{3x5}(padded, w)"));
}

class PaddedConvolution : public testing::Test {
 protected:
  std::string draw(const Shape& shape) {
    return builder.constant(random_tensor(random, DType::kFloat32, shape));
  }
  int32_t between(int32_t low, int32_t high) {
    return static_cast<int32_t>(random_int(random, low, high));
  }

  void add_conv(const std::string& input, int64_t channels, int64_t stride, const char* padding) {
    const bool depthwise = between(0, 1) == 1;
    builder.add("conv", depthwise ? "DepthwiseConv2dNative" : "Conv2D",
                {input, draw({between(2, 3), between(2, 3), channels, between(1, 2)})},
                {{"strides", Ints{1, stride, stride, 1}}, {"padding", std::string(padding)}});
  }

  // Fetching the frame as well keeps it a step. Returns whether it is none otherwise.
  bool is_absorbed_rightly(const std::string& result) {
    const Session session = verifying_session(std::exchange(builder, {}).build());
    Trace trace;
    const Tensor got = session.run({result}, {}, {.trace = &trace})[0];
    EXPECT_TRUE(near(got, session.run({result, "frame"})[0]));
    return trace.events.size() == 1 && std::ranges::count(trace.events[0].fused, "frame") == 1;
  }

  std::mt19937 random{1};
  GraphBuilder builder;
};

TEST_F(PaddedConvolution, APadBecomesTheConvolutionsPadding) {
  int absorbed = 0;
  for (int round = 0; round < 60; ++round) {
    const int64_t channels = between(1, 9);
    const Tensor margins =
        ints({4, 2}, {0, 0, between(1, 3), between(0, 3), between(0, 3), between(0, 3), 0, 0});
    builder.add(
        "frame", "Pad",
        {draw({between(1, 2), between(3, 9), between(3, 9), channels}), builder.constant(margins)});
    add_conv("frame", channels, between(1, 2), round % 2 == 0 ? "SAME" : "VALID");
    absorbed += is_absorbed_rightly("conv") ? 1 : 0;
  }
  EXPECT_GT(absorbed, 40);
}

TEST_F(PaddedConvolution, APadOfTheBatchOrTheChannelsOrWithAValueStays) {
  const auto pad = [&](const char* op, const Tensor& margins, int64_t channels) {
    std::vector inputs{draw({2, 5, 5, 3}), builder.constant(margins)};
    if (op == std::string("PadV2")) inputs.push_back(draw({}));
    builder.add("frame", op, inputs);
    add_conv("frame", channels, 1, "SAME");
    return is_absorbed_rightly("conv");
  };
  EXPECT_FALSE(pad("Pad", ints({4, 2}, {1, 0, 1, 1, 1, 1, 0, 0}), 3));
  EXPECT_FALSE(pad("Pad", ints({4, 2}, {0, 0, 1, 1, 1, 1, 1, 0}), 4));
  EXPECT_FALSE(pad("PadV2", ints({4, 2}, {0, 0, 1, 1, 1, 1, 0, 0}), 3));
}

TEST_F(PaddedConvolution, SpaceToBatchAndBackBecomeADilation) {
  int absorbed = 0;
  for (int round = 0; round < 100; ++round) {
    const int32_t tall = between(1, 3);
    const int32_t wide = between(2, 3);
    const int32_t top = between(0, 3);
    const int32_t left = between(0, 3);
    const int64_t channels = between(1, 9);
    const std::string block = builder.constant(ints({tall, wide}));
    builder.add("frame", "SpaceToBatchND",
                {draw({between(1, 2), 6 * tall - top - 1, 5 * wide - left, channels}), block,
                 builder.constant(ints({2, 2}, {top, 1, left, 0}))});
    add_conv("frame", channels, 1, round % 2 == 0 ? "SAME" : "VALID");
    const Tensor crops = ints({2, 2}, {between(0, 1), between(0, 1), between(0, 1), 0});
    builder.add("y", "BatchToSpaceND", {"conv", block, builder.constant(crops)});
    absorbed += is_absorbed_rightly("y") ? 1 : 0;
  }
  EXPECT_GT(absorbed, 50);
}

}  // namespace
}  // namespace treadle::test
