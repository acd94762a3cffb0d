// The families `shape` and `fill`.
#include <limits>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

Tensor blank(const Shape& shape) { return Tensor::zeros(DType::kFloat32, shape); }

TEST(ShapeOps, DescribeTheirInputs) {
  EXPECT_TRUE(identical(run_op("Shape", {blank({2, 0, 3})}), ints({2, 0, 3})));
  EXPECT_TRUE(identical(run_op("Rank", {blank({2, 3})}), number(2)));
  EXPECT_TRUE(identical(run_op("Size", {blank({2, 3})}, {{"out_type", DType::kInt64}}),
                        Tensor::scalar<int64_t>(6)));
  const auto shapes = run_op("ShapeN", {blank({}), blank({4})}, {{"N", int64_t{2}}}, 2);
  EXPECT_EQ(shapes[0].shape(), Shape{0});
  EXPECT_TRUE(identical(shapes[1], ints({4})));
}

TEST(ShapeOps, RefuseASizeThatTheirTypeCannotHold) {
  EXPECT_THAT(error_of("Shape", {blank({0, int64_t{1} << 40})}), HasSubstr("does not fit"));
}

TEST(Reshape, InfersOneSize) {
  EXPECT_TRUE(identical(run_op("Reshape", {ints({1, 2, 3, 4}), ints({-1, 2})}),
                        ints({2, 2}, {1, 2, 3, 4})));
  EXPECT_EQ(run_op("Reshape", {blank({0, 6}), ints({-1, 2})}).shape(), (Shape{0, 2}));
  EXPECT_EQ(run_op("Reshape", {blank({0, 6}), ints({0, -1, 2})}).shape(), (Shape{0, 3, 2}));
}

TEST(Reshape, RefusesShapesThatDoNotFit) {
  EXPECT_THAT(error_of("Reshape", {blank({5}), ints({-1, 2})}), HasSubstr("[-1,2]"));
  EXPECT_THAT(error_of("Reshape", {blank({4}), ints({-1, -1})}), HasSubstr("only one"));
  EXPECT_THAT(error_of("Reshape", {blank({4}), ints({-2, -2})}), HasSubstr("negative"));
}

TEST(Squeeze, RemovesTheNamedAxesOrAllOfSizeOne) {
  const Tensor x = blank({1, 3, 1});
  EXPECT_EQ(run_op("Squeeze", {x}).shape(), Shape{3});
  EXPECT_EQ(run_op("Squeeze", {x}, {{"squeeze_dims", Ints{-1}}}).shape(), (Shape{1, 3}));
  EXPECT_THAT(error_of("Squeeze", {x}, {{"squeeze_dims", Ints{1}}}), HasSubstr("size 1"));
}

TEST(ExpandDims, CountsNegativeAxesFromTheEndOfTheResult) {
  EXPECT_EQ(run_op("ExpandDims", {blank({2, 3}), number(-1)}).shape(), (Shape{2, 3, 1}));
  EXPECT_THAT(error_of("ExpandDims", {blank({2}), number(2)}), HasSubstr("out of range"));
}

TEST(BroadcastArgs, GivesTheCommonShape) {
  EXPECT_TRUE(identical(run_op("BroadcastArgs", {ints({3, 1}), ints({2, 1, 0})}), ints({2, 3, 0})));
  EXPECT_THAT(error_of("BroadcastArgs", {ints({3}), ints({2})}), HasSubstr("broadcast"));
}

TEST(BroadcastGradientArgs, NamesAxesOfSizeOneUnlessTheShapesAreEqual) {
  const auto axes = run_op("BroadcastGradientArgs", {ints({2, 1, 1}), ints({3, 1})}, {}, 2);
  EXPECT_TRUE(identical(axes[0], ints({1, 2})));
  EXPECT_TRUE(identical(axes[1], ints({0, 2})));
  EXPECT_EQ(run_op("BroadcastGradientArgs", {ints({2, 1}), ints({2, 1})}).elements(), 0);
}

TEST(ConcatOffset, SumsTheSizesBeforeEachInput) {
  const auto offsets =
      run_op("ConcatOffset", {number(-1), ints({2, 3}), ints({2, 4}), ints({2, 1})},
             {{"N", int64_t{3}}}, 3);
  EXPECT_TRUE(identical(offsets[0], ints({0, 0})));
  EXPECT_TRUE(identical(offsets[2], ints({0, 7})));
}

TEST(FillOps, RepeatTheirValue) {
  EXPECT_TRUE(identical(run_op("Fill", {ints({1, 2}), number(7)}), ints({1, 2}, {7, 7})));
  EXPECT_TRUE(identical(run_op("ZerosLike", {ints({5, 6})}), ints({0, 0})));
  EXPECT_TRUE(identical(run_op("OnesLike", {blank({2})}), floats({2}, {1, 1})));
  EXPECT_TRUE(
      identical(run_op("BroadcastTo", {ints({1, 2}), ints({2, 2})}), ints({2, 2}, {1, 2, 1, 2})));
  EXPECT_THAT(error_of("Fill", {ints({-1}), number(7)}), HasSubstr("negative"));
}

TEST(Range, StopsBeforeItsLimit) {
  EXPECT_TRUE(identical(run_op("Range", {number(5), number(-2), number(-3)}), ints({5, 2, -1})));
  EXPECT_EQ(run_op("Range", {number(5), number(5), number(1)}).shape(), Shape{0});
  EXPECT_TRUE(identical(run_op("Range", {floats({}, {0}), floats({}, {1.1F}), floats({}, {0.5})}),
                        floats({3}, {0, 0.5, 1})));
}

TEST(Range, SpansAllOfItsTypeWithoutOverflow) {
  using Limits = std::numeric_limits<int64_t>;
  const Tensor top = Tensor::scalar(Limits::max());
  EXPECT_TRUE(identical(run_op("Range", {Tensor::scalar(Limits::min()), top, top}),
                        Tensor::of<int64_t>({3}, {Limits::min(), -1, Limits::max() - 1})));
}

TEST(Range, RefusesADeltaThatNeverArrives) {
  EXPECT_THAT(error_of("Range", {number(0), number(3), number(0)}), HasSubstr("delta"));
  EXPECT_THAT(error_of("Range", {number(0), number(3), number(-1)}), HasSubstr("never"));
  EXPECT_THAT(error_of("Range", {floats({}, {0}), floats({}, {1e30F}), floats({}, {1})}),
              HasSubstr("too long"));
}

TEST(OneHot, LeavesIndicesOutOfRangeOff) {
  const std::vector inputs{ints({1, -1, 2}), number(2), number(5), number(9)};
  EXPECT_TRUE(identical(run_op("OneHot", inputs), ints({3, 2}, {9, 5, 9, 9, 9, 9})));
  EXPECT_TRUE(identical(run_op("OneHot", inputs, {{"axis", int64_t{0}}}),
                        ints({2, 3}, {9, 9, 9, 5, 9, 9})));
}

}  // namespace
}  // namespace treadle::test
