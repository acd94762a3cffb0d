#include <algorithm>
#include <cmath>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

template <class T>
void expect_softmax(std::mt19937& random, const Shape& shape) {
  const Tensor x = random_tensor(random, dtype_of<T>(), shape);
  Tensor plain = x.clone();
  Tensor logarithm = x.clone();
  const std::vector<double> logits = to_doubles(x);
  for (int64_t row = 0; row < x.elements(); row += shape.back()) {
    double sum = 0;
    for (int64_t i = row; i < row + shape.back(); ++i) sum += std::exp(logits[i]);
    for (int64_t i = row; i < row + shape.back(); ++i) {
      plain.values<T>()[i] = static_cast<T>(std::exp(logits[i]) / sum);
      logarithm.values<T>()[i] = static_cast<T>(std::log(std::exp(logits[i]) / sum));
    }
  }
  SCOPED_TRACE(to_string(shape));
  EXPECT_TRUE(near(run_op("Softmax", {x}), plain, 1e-6));
  EXPECT_TRUE(near(run_op("LogSoftmax", {x}), logarithm, 1e-6));
}

TEST(Softmax, MatchesItsDefinition) {
  std::mt19937 random(1);
  for (int64_t length = 1; length < 70; length += 1 + length / 8) {
    expect_softmax<float>(random, {random_int(random, 1, 40), length});
  }
  for (const Shape& shape : {Shape{3, 2001, 3}, Shape{7, 3001}, Shape{66001}, Shape{2, 0}}) {
    expect_softmax<float>(random, shape);
  }
  expect_softmax<double>(random, {3, 5});
}

TEST(Softmax, KeepsTheDigitsOfTinyProbabilities) {
  constexpr int kLength = 2000;
  Tensor x = Tensor::zeros(DType::kFloat32, {kLength});
  for (int i = 1; i < kLength; ++i) x.values<float>()[i] = -25 - static_cast<float>(i) * 0.0371F;
  const Tensor got = run_op("Softmax", {x});
  for (int i = 0; i < kLength; ++i) {
    const double want = std::exp(double{x.values<float>()[i]});
    // Denormals are flushed.
    ASSERT_NEAR(got.values<float>()[i], want, 4e-7 * want + 0x1p-126) << x.values<float>()[i];
  }
}

TEST(Softmax, SurvivesLargeLogitsAndKeepsNanInItsRow) {
  const Tensor x = floats({4, 2}, {1000, 1000, 1, kNan, 0, -kInf, kInf, 0});
  EXPECT_TRUE(
      near(run_op("Softmax", {x}), floats({4, 2}, {0.5, 0.5, kNan, kNan, 1, 0, kNan, kNan})));
  EXPECT_THAT(error_of("Softmax", {floats({}, {1})}), HasSubstr("rank 1"));
}

// Every place of every length holds a row's peak once, beside rows of far larger values.
TEST(Softmax, FindsEachRowsOwnMaximumAndNan) {
  for (int64_t length = 1; length < 70; ++length) {
    for (const float peak : {200.0F, kNan}) {
      Tensor x = Tensor::zeros(DType::kFloat32, {length, 2, length});
      Tensor want = x.clone();
      for (int64_t place = 0; place < length; ++place) {
        const auto rows = [&](Tensor& tensor) {
          return &tensor.values<float>()[2 * place * length];
        };
        rows(x)[place] = peak;
        std::fill_n(rows(x) + length, length, 1000.0F);
        std::fill_n(rows(want), length, peak * 0);
        rows(want)[place] += 1;
        std::fill_n(rows(want) + length, length, 1 / static_cast<float>(length));
      }
      ASSERT_TRUE(near(run_op("Softmax", {x}), want, 1e-6)) << length;
    }
  }
}

TEST(CrossEntropy, GivesTheLossAndItsGradient) {
  const Tensor logits = floats({2, 2}, {0, std::log(3.0F), 5, 5});
  for (const std::vector<Tensor>& got :
       {run_op("SoftmaxCrossEntropyWithLogits", {logits, floats({2}, {1, 0})}, {}, 2),
        run_op("SparseSoftmaxCrossEntropyWithLogits", {logits, ints({0, 0})}, {}, 2)}) {
    EXPECT_TRUE(near(got[0], floats({2}, {std::log(4.0F), std::log(2.0F)})));
    EXPECT_TRUE(near(got[1], floats({2, 2}, {-0.75, 0.75, -0.5, 0.5})));
  }
}

TEST(CrossEntropy, RefusesBadLabels) {
  const Tensor logits = floats({1, 2}, {0, 0});
  const std::string sparse = "SparseSoftmaxCrossEntropyWithLogits";
  EXPECT_THAT(error_of(sparse, {logits, ints({2})}), HasSubstr("label 2"));
  EXPECT_THAT(error_of(sparse, {logits, ints({-1})}), HasSubstr("label -1"));
  EXPECT_THAT(error_of(sparse, {logits, ints({0, 0})}), HasSubstr("[1,2]"));
  EXPECT_THAT(error_of("SoftmaxCrossEntropyWithLogits", {logits, floats({1, 1, 2}, {0, 1})}),
              HasSubstr("matrix"));
}

}  // namespace
}  // namespace treadle::test
