#include <cmath>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

// The first two overlap by 0.6, and the second has its corners swapped. The third lies apart.
Tensor three_boxes() { return floats({3, 4}, {0, 0, 1, 4, 1, 5, 0, 1, 0, 10, 1, 11}); }
Tensor real(float value) { return Tensor::scalar(value); }

TEST(NonMaxSuppression, DropsABoxThatOverlapsABetterOneByMoreThanTheThreshold) {
  const Tensor scores = floats({3}, {0.8F, 0.9F, 0.1F});
  EXPECT_TRUE(
      identical(run_op("NonMaxSuppression", {three_boxes(), scores, number(9)}), ints({1, 2})));
  EXPECT_TRUE(
      identical(run_op("NonMaxSuppressionV2", {three_boxes(), scores, number(9), real(0.6F)}),
                ints({1, 0, 2})));
  EXPECT_TRUE(identical(
      run_op("NonMaxSuppressionV3", {three_boxes(), scores, number(9), real(0.5F), real(0.1F)}),
      ints({1})));
}

TEST(NonMaxSuppression, TakesTheFirstOfEqualScoresAndPadsOnRequest) {
  const auto chosen =
      run_op("NonMaxSuppressionV4",
             {three_boxes(), floats({3}, {1, 1, 1}), number(4), real(0.5F), real(0)},
             {{"pad_to_max_output_size", true}}, 2);
  EXPECT_TRUE(identical(chosen[0], ints({0, 2, 0, 0})));
  EXPECT_TRUE(identical(chosen[1], number(2)));
}

TEST(NonMaxSuppression, SoftlyLowersAScoreInsteadOfDroppingItsBox) {
  const auto chosen = run_op(
      "NonMaxSuppressionV5",
      {three_boxes(), floats({3}, {1, 0.9F, 0.7F}), number(3), real(0.5F), real(0), real(0.5F)}, {},
      3);
  EXPECT_TRUE(identical(chosen[0], ints({0, 2, 1})));
  EXPECT_TRUE(near(chosen[1], floats({3}, {1, 0.7F, 0.9F * std::exp(-0.36F)})));
}

TEST(NonMaxSuppression, GivesAScoreOfZeroToABoxWhoseOverlapIsNan) {
  // The second box's area is infinity times 0.
  const Tensor boxes = floats({3, 4}, {0, 0, 1, 1, kInf, 5, 0, 5, 0, 10, 1, 11});
  const auto choose = [&](float least) {
    return run_op("NonMaxSuppressionV5",
                  {boxes, floats({3}, {3, 2, 1}), number(3), real(0.5F), real(least), real(0)}, {},
                  2);
  };
  EXPECT_TRUE(identical(choose(0)[0], ints({0, 2})));
  EXPECT_TRUE(identical(choose(-1)[0], ints({0, 2, 1})));
  EXPECT_TRUE(identical(choose(-1)[1], floats({3}, {3, 1, 0})));
}

TEST(NonMaxSuppression, ReadsOverlapsThatAreGiven) {
  EXPECT_TRUE(identical(run_op("NonMaxSuppressionWithOverlaps",
                               {floats({3, 3}, {1, 0, 0, 0.9F, 1, 0, 0, 0.9F, 1}),
                                floats({3}, {3, 2, 1}), number(3), real(0.5F), real(0)}),
                        ints({0, 2})));
}

TEST(NonMaxSuppression, ChoosesNothingFromNothingAndRefusesBadSettings) {
  EXPECT_EQ(run_op("NonMaxSuppression", {floats({0, 4}, {}), floats({0}, {}), number(5)}).shape(),
            Shape{0});
  const Tensor scores = floats({3}, {1, 2, 3});
  EXPECT_THAT(error_of("NonMaxSuppressionV2", {three_boxes(), scores, number(1), real(2)}),
              HasSubstr("from 0 to 1"));
  EXPECT_THAT(error_of("NonMaxSuppression", {three_boxes(), scores, number(-1)}),
              HasSubstr("negative"));
  EXPECT_THAT(error_of("NonMaxSuppression", {three_boxes(), floats({1}, {1}), number(1)}),
              HasSubstr("[1,4]"));
}

TEST(NonMaxSuppression, PaddingCountsAgainstTheMemoryLimit) {
  EXPECT_THAT(error_of([] {
                run_op(
                    "NonMaxSuppressionV4",
                    {three_boxes(), floats({3}, {1, 2, 3}), number(INT32_MAX), real(0.5F), real(0)},
                    {{"pad_to_max_output_size", true}}, {.memory_limit = 1 << 20});
              }),
              HasSubstr("memory limit"));
}

TEST(CombinedNonMaxSuppression, SuppressesWithinEachClassAndRanksAcrossThem) {
  const auto found = run_op(
      "CombinedNonMaxSuppression",
      {three_boxes().part({1, 3, 1, 4}), floats({1, 3, 2}, {0.9F, 0.2F, 0.8F, 0.7F, 0.3F, 0}),
       number(2), number(4), real(0.5F), real(0.1F)},
      {}, 4);
  EXPECT_TRUE(
      identical(found[0], floats({1, 4, 4}, {0, 0, 1, 1, 1, 1, 0, 1, 0, 1, 1, 1, 0, 0, 0, 0})));
  EXPECT_TRUE(identical(found[1], floats({1, 4}, {0.9F, 0.7F, 0.3F, 0})));
  EXPECT_TRUE(identical(found[2], floats({1, 4}, {0, 1, 0, 0})));
  EXPECT_TRUE(identical(found[3], ints({3})));
}

TEST(CropAndResize, FlipsASwappedBoxAndFillsWhatLiesOutside) {
  const Tensor image = floats({1, 1, 3, 1}, {0, 4, 16});
  const Tensor boxes = floats({2, 4}, {0, 1, 0, 0.5F, 0, 0.5F, 0, 1.5F});
  EXPECT_TRUE(identical(run_op("CropAndResize", {image, boxes, ints({0, 0}), ints({1, 3})},
                               {{"extrapolation_value", -1.0F}}),
                        floats({2, 1, 3, 1}, {16, 10, 4, 4, 16, -1})));
  EXPECT_THAT(error_of("CropAndResize", {image, boxes, ints({0, 1}), ints({1, 3})}),
              HasSubstr("box 1 is for image 1"));
  EXPECT_THAT(
      error_of("CropAndResize", {image, floats({1, 4}, {0, kNan, 1, 1}), ints({0}), ints({1, 3})}),
      HasSubstr("not finite"));
}

TEST(ResizeBicubic, GivesTensorFlowsValuesInBothConventions) {
  const std::vector inputs{floats({1, 1, 3, 1}, {0, 4, 16}), ints({1, 6})};
  EXPECT_TRUE(near(run_op("ResizeBicubic", inputs),
                   floats({1, 1, 6, 1}, {0, 0.875F, 4, 10.375F, 16, 17.125F})));
  EXPECT_TRUE(near(
      run_op("ResizeBicubic", inputs, {{"half_pixel_centers", true}}),
      floats({1, 1, 6, 1}, {-0.3529412F, 0.4963504F, 2.290076F, 6.931298F, 13.81022F, 17.05882F})));
}

TEST(ResizeArea, WeighsEachPixelByHowMuchOfItIsCovered) {
  EXPECT_TRUE(near(run_op("ResizeArea", {floats({1, 3, 1, 1}, {0, 6, 12}), ints({2, 1})}),
                   floats({1, 2, 1, 1}, {2, 10})));
}

TEST(ImageProjectiveTransform, FillsEachKindOfBorder) {
  const auto shifted = [](const std::string& mode) {
    return run_op("ImageProjectiveTransformV3",
                  {floats({1, 1, 3, 1}, {1, 2, 3}), floats({1, 8}, {1, 0, 2, 0, 1, 0, 0, 0}),
                   ints({1, 3}), real(9)},
                  {{"interpolation", std::string("NEAREST")}, {"fill_mode", mode}})
        .part({3});
  };
  EXPECT_TRUE(identical(shifted("CONSTANT"), floats({3}, {3, 9, 9})));
  EXPECT_TRUE(identical(shifted("NEAREST"), floats({3}, {3, 3, 3})));
  EXPECT_TRUE(identical(shifted("REFLECT"), floats({3}, {3, 3, 2})));
  EXPECT_TRUE(identical(shifted("WRAP"), floats({3}, {3, 1, 1})));
  EXPECT_TRUE(identical(run_op("ImageProjectiveTransformV2",
                               {floats({1, 1, 2, 1}, {2, 4}),
                                floats({1, 8}, {1, 0, 0.5F, 0, 1, 0, 0, 0}), ints({1, 2})},
                               {{"interpolation", std::string("BILINEAR")}}),
                        floats({1, 1, 2, 1}, {3, 2})));
}

TEST(LocalResponse, SumsSquaresOverNeighbouringChannelsOfOnePixel) {
  EXPECT_TRUE(near(run_op("LRN", {floats({1, 1, 2, 3}, {1, 2, 3, 4, 0, 0})},
                          {{"depth_radius", int64_t{1}}, {"beta", 1.0F}}),
                   floats({1, 1, 2, 3}, {1 / 6.F, 2 / 15.F, 3 / 14.F, 4 / 17.F, 0, 0})));
}

TEST(FusedConvolution, IsTheResizeThePaddingAndTheConvolution) {
  const Attrs window{{"mode", std::string("REFLECT")},
                     {"strides", Ints{1, 1, 1, 1}},
                     {"padding", std::string("VALID")}};
  const Tensor image = floats({1, 1, 2, 1}, {2, 6});
  const Tensor paddings = ints({4, 2}, {0, 0, 0, 0, 1, 0, 0, 0});
  const Tensor filter = floats({1, 2, 1, 1}, {1, 10});
  EXPECT_TRUE(identical(run_op("FusedPadConv2D", {image, paddings, filter}, window),
                        floats({1, 1, 2, 1}, {26, 62})));
  EXPECT_TRUE(
      identical(run_op("FusedResizeAndPadConv2D", {image, ints({1, 4}), paddings, filter}, window),
                floats({1, 1, 4, 1}, {24, 42, 64, 66})));
}

}  // namespace
}  // namespace treadle::test
