// Convolutions that read the halves of a concatenation where they lie.
#include <algorithm>
#include <cmath>

#include "tests/support/ops.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

class JoinedConvolution : public testing::Test {
 protected:
  Tensor draw(Shape shape, std::initializer_list<int64_t> more) {
    for (const int64_t size : more) shape.push_back(size);
    return random_tensor(random, DType::kFloat32, shape);
  }

  // Fetching the concatenation as well keeps it a step. Returns whether it is none otherwise.
  bool is_absorbed_rightly(const Tensor& first, const Tensor& second, const Tensor& filter,
                           int32_t axis = -1) {
    const int rank = first.shape().rank();
    GraphBuilder b;
    b.add("joined", "ConcatV2",
          {b.placeholder("first", DType::kFloat32), b.placeholder("second", DType::kFloat32),
           b.constant(Tensor::scalar(axis))});
    b.add("conv", rank == 5 ? "Conv3D" : "Conv2D", {"joined", b.constant(filter)},
          {{"strides", Ints(rank, 1)}, {"padding", std::string(padding)}});
    b.add("y", "BiasAdd", {"conv", b.constant(draw({}, {filter.shape().back()}))});
    const Tuning tuning{.take_every_shortcut = true, .verify = true};
    const Session session(b.build(), {.tuning = &tuning});
    Trace trace;
    const Tensor got =
        session.run({"y"}, {{"first", first}, {"second", second}}, {.trace = &trace})[0];
    EXPECT_TRUE(near(got, session.run({"y", "joined"}, {{"first", first}, {"second", second}})[0]));
    return std::ranges::any_of(trace.events, [](const Trace::Event& event) {
      return event.name == "joined" && std::ranges::count(event.fused, "conv") == 1;
    });
  }

  std::mt19937 random{1};
  const char* padding = "SAME";
};

TEST_F(JoinedConvolution, GivesTheResultOfTheTwoSteps) {
  for (int round = 0; round < 24; ++round) {
    SCOPED_TRACE(round);
    const bool is_volume = round % 2 == 1;
    Shape image{random_int(random, 1, 2), random_int(random, 5, 14), random_int(random, 5, 20)};
    if (is_volume) image.push_back(random_int(random, 4, 9));
    padding = round % 3 == 0 ? "VALID" : "SAME";
    const int64_t half = std::array{8, 16, 32}[random_int(random, 0, 2)];
    const int64_t targets = std::array{8, 16, 21}[random_int(random, 0, 2)];
    const Tensor first = draw(image, {half});
    Tensor second = draw(image, {half});
    Tensor filter = draw(is_volume ? Shape{3, 3, 3} : Shape{3, 3}, {2 * half, targets});
    // Each has the guard refuse some positions, or all, which are then computed term by term.
    const std::span<float> values = second.values<float>();
    if (round / 2 % 4 == 1) values[values.size() / 2] = 3e3F;
    if (round / 2 % 4 == 2) values[values.size() / 2] = std::nanf("");
    if (round / 2 % 4 == 3) {
      for (float& weight : filter.values<float>()) weight = std::round(4 * weight);
    }
    EXPECT_TRUE(is_absorbed_rightly(first, second, filter));
  }
}

TEST_F(JoinedConvolution, IsNotMadeOfUnequalPartsOrAlongAnotherAxis) {
  const Shape image{1, 12, 12};
  EXPECT_FALSE(is_absorbed_rightly(draw(image, {32}), draw(image, {16}), draw({3, 3}, {48, 16})));
  EXPECT_FALSE(is_absorbed_rightly(draw(image, {9}), draw(image, {9}), draw({3, 3}, {18, 16})));
  EXPECT_FALSE(
      is_absorbed_rightly(draw(image, {32}), draw(image, {32}), draw({3, 3}, {32, 16}), 2));
}

}  // namespace
}  // namespace treadle::test
