#include <algorithm>
#include <array>
#include <limits>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Attrs window(Ints ksize, Ints strides, std::string padding) {
  return {{"ksize", std::move(ksize)},
          {"strides", std::move(strides)},
          {"padding", std::move(padding)}};
}

struct Bounds {
  int64_t size;
  int64_t taps = 4;
  int64_t stride = 3;
};

// A pooling with its channels last, and the input pixels of each of its windows.
struct Pooling {
  Pooling(std::mt19937& random, int spatial_rank, int64_t channels, Bounds most) {
    const bool same = random() % 2 == 0;
    Ints ksize{1};
    Ints strides{1};
    for (int axis = 0; axis < spatial_rank; ++axis) {
      const int64_t size = random_int(random, 1, most.size);
      const int64_t taps = random_int(random, 1, same ? most.taps : std::min(size, most.taps));
      const int64_t stride = random_int(random, 1, most.stride);
      const int64_t count = (size - (same ? 1 : taps)) / stride + 1;
      const int64_t pad = std::max<int64_t>((count - 1) * stride + taps - size, 0) / 2;
      add_axis(size, taps, stride, pad, count);
      ksize.push_back(taps);
      strides.push_back(stride);
    }
    input.push_back(channels);
    output.push_back(channels);
    ksize.push_back(1);
    strides.push_back(1);
    attributes = window(ksize, strides, same ? "SAME" : "VALID");
  }

  void add_axis(int64_t size, int64_t taps, int64_t stride, int64_t pad, int64_t count) {
    std::vector<Ints> finer;
    for (const Ints& outer : windows) {
      for (int64_t first = -pad; first < count * stride - pad; first += stride) {
        Ints& pixels = finer.emplace_back();
        for (const int64_t pixel : outer) {
          for (int64_t i = std::max<int64_t>(first, 0); i < std::min(first + taps, size); ++i) {
            pixels.push_back(pixel * size + i);
          }
        }
      }
    }
    windows = std::move(finer);
    input.push_back(size);
    output.push_back(count);
  }

  Shape input{2};
  Shape output{2};
  std::vector<Ints> windows{Ints{0}, Ints{1}};
  Attrs attributes;
};

void expect_pools(std::mt19937& random, int spatial_rank, int64_t channels, Bounds most) {
  const Pooling problem(random, spatial_rank, channels, most);
  // Whole numbers, so that there are ties.
  Tensor x = run_op("Cast", {random_tensor(random, DType::kUInt8, problem.input)},
                    {{"DstT", DType::kFloat32}});
  const Tensor dy = random_tensor(random, DType::kFloat32, problem.output);
  Tensor max = Tensor::zeros(DType::kFloat32, problem.output);
  Tensor mean = max.clone();
  Tensor max_grad = Tensor::zeros(DType::kFloat32, problem.input);
  Tensor mean_grad = max_grad.clone();
  for (int64_t o = 0; o < dy.elements(); ++o) {
    const Ints& pixels = problem.windows[o / channels];
    const auto at = [&](Tensor& tensor, int64_t pixel) -> float& {
      return static_cast<float*>(tensor.data())[pixel * channels + o % channels];
    };
    const auto size = static_cast<float>(pixels.size());
    const int64_t first =
        *std::ranges::max_element(pixels, {}, [&](int64_t p) { return at(x, p); });
    const float gradient = dy.values<float>()[o];
    at(max, o / channels) = at(x, first);
    for (const int64_t pixel : pixels) {
      at(mean, o / channels) += at(x, pixel) / size;
      at(mean_grad, pixel) += gradient / size;
      if (spatial_rank == 2 ? pixel == first : at(x, pixel) == at(x, first)) {
        at(max_grad, pixel) += gradient;
      }
    }
  }
  const std::vector<int32_t> sizes(problem.input.begin(), problem.input.end());
  const Tensor shape = Tensor::of<int32_t>({std::ssize(sizes)}, sizes);
  const auto ops = spatial_rank == 2
                       ? std::array{"MaxPool", "AvgPool", "MaxPoolGrad", "AvgPoolGrad"}
                       : std::array{"MaxPool3D", "AvgPool3D", "MaxPool3DGrad", "AvgPool3DGrad"};
  SCOPED_TRACE(to_string(problem.input) + " to " + to_string(problem.output));
  EXPECT_TRUE(identical(run_op(ops[0], {x}, problem.attributes), max));
  EXPECT_TRUE(near(run_op(ops[1], {x}, problem.attributes), mean));
  EXPECT_TRUE(near(run_op(ops[2], {x, max, dy}, problem.attributes), max_grad));
  EXPECT_TRUE(near(run_op(ops[3], {shape, dy}, problem.attributes), mean_grad));
}

TEST(Pool, MatchesNaiveLoopsForwardAndBackward) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 42; ++trial) {
    const int64_t channels = std::array{1, 3, 4, 7, 8, 17, 32}[trial % 7];
    expect_pools(random, 2 + trial % 2, channels, {trial % 2 == 0 ? 14 : 6});
  }
}

TEST(Pool, JoinsThePiecesOfLargeTensors) {
  std::mt19937 random(2);
  expect_pools(random, 2, 4099, {4});
  expect_pools(random, 2, 5, {100});
}

// These go axis by axis. A line of many channels is cut into strips.
TEST(Pool, MatchesNaiveLoopsWhereWindowsMoveByOne) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 20; ++trial) {
    const int64_t channels = std::array{1, 2, 5, 16, 37}[trial % 5];
    expect_pools(random, 2, channels, {.size = 20, .taps = 13, .stride = 1});
    expect_pools(random, 3, channels, {.size = 6, .taps = 7, .stride = 1});
  }
  for (int trial = 0; trial < 6; ++trial) {
    expect_pools(random, 2, 700, {.size = 24, .taps = 3, .stride = 1});
  }
}

TEST(Pool, TakesChannelsFirstAndExplicitPadding) {
  Attrs attributes = window({1, 1, 1, 2}, {1, 1, 1, 1}, "EXPLICIT");
  attributes.emplace_back("data_format", std::string("NCHW"));
  attributes.emplace_back("explicit_paddings", Ints{0, 0, 0, 0, 0, 0, 1, 1});
  EXPECT_TRUE(identical(run_op("MaxPool", {floats({1, 2, 1, 2}, {-1, -2, 3, 4})}, attributes),
                        floats({1, 2, 1, 3}, {-1, -1, -2, 3, 4, 4})));
  attributes.back().second = Ints{0, 0, 0, 0, 0, 0, 2, 0};
  EXPECT_THAT(error_of("MaxPool", {floats({1, 1, 1, 1}, {0})}, attributes), HasSubstr("padding"));
}

TEST(Pool, TakesTheMaximumAcrossChannels) {
  const Tensor x = floats({1, 1, 1, 4}, {1, 2, 4, 3});
  EXPECT_TRUE(identical(run_op("MaxPool", {x}, window({1, 1, 1, 2}, {1, 1, 1, 2}, "VALID")),
                        floats({1, 1, 1, 2}, {2, 4})));
  EXPECT_THAT(error_of("MaxPool", {x}, window({1, 1, 1, 3}, {1, 1, 1, 3}, "VALID")),
              HasSubstr("does not divide"));
}

TEST(Pool, PassesOverNanAsTensorFlowDoes) {
  using Limits = std::numeric_limits<float>;
  const float nan = Limits::quiet_NaN();
  const Tensor x = floats({1, 1, 6, 1}, {1, nan, nan, 2, nan, -Limits::infinity()});
  EXPECT_THAT(to_doubles(run_op("MaxPool", {x}, window({1, 1, 2, 1}, {1, 1, 2, 1}, "VALID"))),
              ElementsAre(1, 2, Limits::lowest()));
  EXPECT_THAT(to_doubles(run_op("MaxPool", {x}, window({1, 1, 2, 1}, {1, 1, 1, 1}, "VALID"))),
              ElementsAre(1, Limits::lowest(), 2, 2, Limits::lowest()));
}

// As TensorFlow documents and its oneDNN kernel gives. Its plain 3-D kernel shifts these windows.
TEST(Pool, StartsAtTheFirstElementWhereSameWindowsStopShortOfTheEnd) {
  const Tensor x = floats({1, 6, 1, 1, 1}, {0, 1, 2, 3, 4, 5});
  const Attrs attributes = window({1, 1, 1, 1, 1}, {1, 3, 1, 1, 1}, "SAME");
  EXPECT_THAT(to_doubles(run_op("MaxPool3D", {x}, attributes)), ElementsAre(0, 3));
  EXPECT_THAT(to_doubles(run_op("AvgPool3D", {x}, attributes)), ElementsAre(0, 3));
}

// TensorFlow's plain kernel spreads it over the whole image, and its oneDNN kernel does not.
TEST(Pool, SpreadsAGradientOnlyOverWhatAWindowLargerThanTheImageRead) {
  const Attrs attributes = window({1, 1, 5, 1}, {1, 1, 1, 1}, "SAME");
  const Tensor gradient = floats({1, 1, 4, 1}, {3, 0, 0, 0});
  EXPECT_TRUE(near(run_op("AvgPoolGrad", {ints({1, 1, 4, 1}), gradient}, attributes),
                   floats({1, 1, 4, 1}, {1, 1, 1, 0})));
}

TEST(Pool, GivesNoGradientWhereNoWindowFits) {
  const Attrs attributes = window({1, 1, 3, 1}, {1, 1, 3, 1}, "VALID");
  const Tensor none = run_op("AvgPool", {floats({1, 1, 2, 1}, {1, 2})}, attributes);
  EXPECT_EQ(none.shape(), (Shape{1, 1, 0, 1}));
  EXPECT_THAT(to_doubles(run_op("AvgPoolGrad", {ints({1, 1, 2, 1}), none}, attributes)),
              ElementsAre(0, 0));
}

TEST(Pool, RefusesOperandsOfTheWrongShape) {
  const Attrs attributes = window({1, 2, 2, 1}, {1, 2, 2, 1}, "VALID");
  const Tensor x = Tensor::zeros(DType::kFloat32, {1, 4, 4, 1});
  EXPECT_THAT(error_of("MaxPool", {floats({1}, {0})}, attributes), HasSubstr("rank 4"));
  EXPECT_THAT(error_of("AvgPoolGrad", {ints({1, 4, 4, 1}), x}, attributes),
              AllOf(HasSubstr("[1,4,4,1]"), HasSubstr("[1,2,2,1]")));
}

}  // namespace
}  // namespace treadle::test
