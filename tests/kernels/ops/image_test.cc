#include <algorithm>
#include <array>
#include <cmath>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

struct Mode {
  bool corners;
  bool half;

  float centre(int64_t position, int64_t from, int64_t to) const {
    const int less = corners && to > 1 ? 1 : 0;
    return (static_cast<float>(position) + (half ? 0.5F : 0)) *
           (static_cast<float>(from - less) / static_cast<float>(to - less));
  }
};

void expect_resizes(const Tensor& images, int32_t height, int32_t width, Mode mode) {
  const Shape& in = images.shape();
  Tensor bilinear = Tensor::zeros(DType::kFloat32, {in[0], height, width, in[3]});
  Tensor nearest = bilinear.clone();
  const std::span<const float> values = images.values<float>();
  for (int64_t i = 0; i < bilinear.elements(); ++i) {
    const int64_t pixel = i / in[3];
    const auto at = [&](float y, float x) {
      const int64_t row = std::clamp<int64_t>(static_cast<int64_t>(y), 0, in[1] - 1);
      const int64_t column = std::clamp<int64_t>(static_cast<int64_t>(x), 0, in[2] - 1);
      return values[((pixel / width / height * in[1] + row) * in[2] + column) * in[3] + i % in[3]];
    };
    const auto blend = [&](float centre, const auto& value) {
      const float place = mode.half ? centre - 0.5F : centre;
      const float low = std::floor(place);
      return value(low) + (value(std::ceil(place)) - value(low)) * (place - low);
    };
    const float y = mode.centre(pixel / width % height, in[1], height);
    const float x = mode.centre(pixel % width, in[2], width);
    nearest.values<float>()[i] = mode.corners ? at(std::round(y), std::round(x)) : at(y, x);
    bilinear.values<float>()[i] = blend(
        y, [&](float row) { return blend(x, [&](float column) { return at(row, column); }); });
  }
  const Attrs attributes{{"align_corners", mode.corners}, {"half_pixel_centers", mode.half}};
  const Tensor size = ints({height, width});
  SCOPED_TRACE(to_string(in) + " to " + to_string(nearest.shape()));
  EXPECT_TRUE(identical(run_op("ResizeNearestNeighbor", {images, size}, attributes), nearest));
  EXPECT_TRUE(identical(run_op("ResizeBilinear", {images, size}, attributes), bilinear));
}

TEST(Resize, MatchesNaiveLoopsInEveryAlignment) {
  std::mt19937 random(1);
  const auto side = [&](int64_t most) { return static_cast<int32_t>(random_int(random, 1, most)); };
  for (int trial = 0; trial < 42; ++trial) {
    const Shape shape{side(2), side(20), side(9), std::array{1, 2, 3, 4, 9, 16, 21}[trial % 7]};
    const Tensor images = random_tensor(random, DType::kFloat32, shape);
    const int32_t height = side(36);
    expect_resizes(images, height, side(12), {trial % 3 == 1, trial % 3 == 2});
  }
  expect_resizes(random_tensor(random, DType::kFloat32, {1, 3, 5, 300}), 4, 23, {false, true});
}

TEST(Resize, InterpolatesBytesAsFloatsButPicksThemAsBytes) {
  const Tensor images = Tensor::of<uint8_t>({1, 1, 2, 1}, {10, 21});
  EXPECT_TRUE(identical(run_op("ResizeBilinear", {images, ints({1, 4})}),
                        floats({1, 1, 4, 1}, {10, 15.5, 21, 21})));
  EXPECT_TRUE(identical(run_op("ResizeNearestNeighbor", {images, ints({1, 4})}),
                        Tensor::of<uint8_t>({1, 1, 4, 1}, {10, 10, 21, 21})));
}

// Resizing is linear, so its gradient is its transpose: dot(resize(x), dy) = dot(x, gradient(dy)).
TEST(ResizeGrad, IsTheTransposeOfResizing) {
  std::mt19937 random(2);
  const auto side = [&](int64_t most) { return static_cast<int32_t>(random_int(random, 1, most)); };
  for (int trial = 0; trial < 30; ++trial) {
    const Attrs mode{{"align_corners", trial % 3 == 1}, {"half_pixel_centers", trial % 3 == 2}};
    const std::array sides{side(9), side(9), side(20), side(20)};
    const Tensor x = random_tensor(random, DType::kFloat32, {side(3), sides[0], sides[1], side(9)});
    for (const std::string op : {"ResizeBilinear", "ResizeNearestNeighbor"}) {
      const Tensor y = run_op(op, {x, ints({sides[2], sides[3]})}, mode);
      const Tensor dy = random_tensor(random, DType::kFloat32, y.shape());
      const Tensor original = op == "ResizeBilinear" ? x : ints({sides[0], sides[1]});
      const Tensor dx = run_op(op + "Grad", {dy, original}, mode);
      ASSERT_EQ(dx.shape(), x.shape());
      EXPECT_NEAR(dot(x, dx), dot(y, dy), 1e-4) << op << " in trial " << trial;
    }
  }
}

TEST(ResizeGrad, RefusesWhatNoResizingGives) {
  const Tensor dy = floats({1, 1, 2, 1}, {0, 0});
  EXPECT_THAT(error_of("ResizeBilinearGrad", {dy, floats({1, 1, 1, 2}, {0, 0})}),
              HasSubstr("channels"));
  EXPECT_THAT(error_of("ResizeNearestNeighborGrad", {dy, ints({0, 2})}), HasSubstr("[0,2]"));
}

TEST(Resize, RefusesBadSizesAndAlignments) {
  const Tensor images = floats({1, 1, 1, 1}, {0});
  EXPECT_THAT(error_of("ResizeBilinear", {images, ints({2, 0})}), HasSubstr("[2,0]"));
  EXPECT_THAT(error_of("ResizeBilinear", {images, ints({2})}), HasSubstr("a height and a width"));
  EXPECT_THAT(error_of("ResizeBilinear", {floats({1, 0, 1, 1}, {}), ints({2, 2})}),
              HasSubstr("one pixel"));
  EXPECT_THAT(error_of("ResizeNearestNeighbor", {images, ints({2, 2})},
                       {{"align_corners", true}, {"half_pixel_centers", true}}),
              HasSubstr("both"));
}

}  // namespace
}  // namespace treadle::test
