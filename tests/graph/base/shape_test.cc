#include "treadle/shape.h"

#include <gtest/gtest.h>

#include "treadle/error.h"

namespace treadle {
namespace {

TEST(Shape, CountsItsElements) {
  EXPECT_EQ(Shape().elements(), 1);
  EXPECT_EQ(Shape({2, 3}).elements(), 6);
  EXPECT_EQ(Shape({2, 0, 3}).elements(), 0);
}

TEST(Shape, GrowsOnlyIntoValidShapes) {
  Shape shape{2};
  shape.push_back(3);
  EXPECT_EQ(shape.elements(), 6);
  EXPECT_THROW(shape.push_back(-1), Error);
  EXPECT_THROW(shape.push_back(Shape::kMaxElements), Error);
  shape.push_back(0);
  EXPECT_THROW(shape.push_back(Shape::kMaxElements), Error);
  EXPECT_EQ(shape, Shape({2, 3, 0}));
  Shape ones;
  while (ones.rank() < Shape::kMaxRank) ones.push_back(1);
  EXPECT_THROW(ones.push_back(1), Error);
}

TEST(Shape, RefusesSizesWhoseProductCouldOverflow) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_THROW(Shape({-1}), Error);
  EXPECT_THROW(Shape({kHuge, kHuge}), Error);
  EXPECT_THROW(Shape({0, kHuge, kHuge}), Error);
}

TEST(Shape, StaysAsItWasWhenTheRankWouldPassTheLimit) {
  Shape shape(std::vector<int64_t>(Shape::kMaxRank, 1));
  EXPECT_THROW(shape.push_back(2), Error);
  EXPECT_EQ(shape.rank(), Shape::kMaxRank);
}

TEST(PartialShape, AdmitsAnySizeWhereItsOwnIsUnknown) {
  const PartialShape declared{std::vector<int64_t>{-1, 3}};
  EXPECT_TRUE(declared.admits({7, 3}));
  EXPECT_FALSE(declared.admits({7, 4}));
  EXPECT_FALSE(declared.admits({3}));
  EXPECT_TRUE(PartialShape().admits({1, 2, 3}));
  EXPECT_EQ(to_string(declared), "[?,3]");
}

}  // namespace
}  // namespace treadle
