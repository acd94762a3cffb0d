// The expected values are TensorFlow 2.19's.
#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

Tensor dequantize(const Tensor& input, const Attrs& attributes) {
  return run_op("Dequantize", {input, Tensor::scalar(-1.3f), Tensor::scalar(2.f)}, attributes);
}

TEST(Dequantize, EachModeMapsTheLevelsOntoTheRange) {
  const Tensor bytes = Tensor::of<uint8_t>({3}, {0, 100, 255});
  const Tensor signed_bytes = Tensor::of<int8_t>({3}, {-128, -28, 127});
  for (const Tensor& input : {bytes, signed_bytes}) {
    EXPECT_TRUE(near(dequantize(input, {}), floats({3}, {-1.3f, -0.00588238f, 2}), 1e-6));
    EXPECT_TRUE(near(dequantize(input, {{"mode", "MIN_FIRST"}}),
                     floats({3}, {-1.2941176f, 0, 2.0058823f}), 1e-6));
  }
  const Attrs scaled{{"mode", "SCALED"}};
  EXPECT_TRUE(near(dequantize(bytes, scaled), floats({3}, {0, 0.7843138f, 2}), 1e-6));
  EXPECT_TRUE(
      near(dequantize(signed_bytes, scaled), floats({3}, {-2.015748f, -0.44094488f, 2}), 1e-6));
  EXPECT_TRUE(near(dequantize(Tensor::of<int16_t>({2}, {-128, 127}), {}),
                   floats({2}, {0.34357977f, 0.35642028f}), 1e-6));
}

TEST(Dequantize, TakesARangeForEachIndexOfAnAxis) {
  const std::vector inputs{Tensor::of<uint8_t>({2, 2}, {0, 1, 100, 255}), floats({2}, {-1, 0}),
                           floats({2}, {1, 5})};
  EXPECT_TRUE(near(run_op("Dequantize", inputs, {{"axis", int64_t{1}}}),
                   floats({2, 2}, {-1, 0.01960784f, -0.2156862f, 5}), 1e-6));
  EXPECT_THAT(error_of("Dequantize", inputs), HasSubstr("shapes [2] and [2]"));
  EXPECT_THAT(error_of("Dequantize", inputs, {{"axis", int64_t{2}}}), HasSubstr("axis 2"));
}

std::vector<Tensor> with_range(float min, float max) {
  return {floats({3}, {-2, 0.5f, 3}), Tensor::scalar(min), Tensor::scalar(max)};
}

TEST(FakeQuant, MovesTheRangeSoThatZeroIsALevel) {
  const std::string op = "FakeQuantWithMinMaxVars";
  EXPECT_TRUE(near(run_op(op, with_range(-1, 1)),
                   floats({3}, {-0.9960785f, 0.5019608f, 1.0039216f}), 1e-6));
  EXPECT_TRUE(near(run_op(op, with_range(1, 2)), floats({3}, {0, 0.49803925f, 1}), 1e-6));
  EXPECT_TRUE(near(run_op(op, with_range(0, 0)), floats({3}, {0, 0, 0}), 0));
  EXPECT_THAT(error_of(op, with_range(-1, 1), {{"num_bits", int64_t{17}}}), HasSubstr("num_bits"));
}

}  // namespace
}  // namespace treadle::test
