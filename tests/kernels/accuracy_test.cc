// Ops that lowering splits or reorders, in float32 against float64, on data that is not Gaussian.
#include <algorithm>
#include <cmath>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using Doubles = std::vector<double>;

// Calls `check` with offset, spiky and one-signed values, under each instruction set.
void for_awkward_data(const Shape& shape, const std::function<void(const Tensor&)>& check) {
  for (const std::string_view kind : {"offset", "spiky", "one-signed"}) {
    SCOPED_TRACE(kind);
    std::mt19937 random(14);
    Tensor x = random_tensor(random, DType::kFloat32, shape);
    for (float& value : x.values<float>()) {
      if (kind == "offset") value += 1e4F;
      if (kind == "spiky" && random() % 50 == 0) value *= 1e6F;
      if (kind == "one-signed") value = std::abs(value);
    }
    for_each_isa([&] { check(x); });
  }
}

// Sums, each with that of its terms' magnitudes, which is what bounds its error.
struct TermSums {
  explicit TermSums(int64_t count) : values(count), magnitudes(count) {}

  void add(int64_t index, double term) {
    values[index] += term;
    magnitudes[index] += std::abs(term);
  }

  testing::AssertionResult admit(const Tensor& tensor) const {
    const Doubles got = to_doubles(tensor);
    if (got.size() != values.size()) return testing::AssertionFailure() << "another size";
    for (size_t i = 0; i < got.size(); ++i) {
      if (std::abs(got[i] - values[i]) <= 2e-5 * magnitudes[i]) continue;
      return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not "
                                         << values[i] << " within 2e-5 of " << magnitudes[i];
    }
    return testing::AssertionSuccess();
  }

  Doubles values, magnitudes;
};

TEST(Accuracy, BatchNormSubtractsTheMeanBeforeItScales) {
  constexpr int64_t kChannels = 5;
  for_awkward_data({4, 9, 9, kChannels}, [&](const Tensor& x) {
    const Tensor mean = x.part({kChannels});
    const Tensor scale = floats({kChannels}, {0.3, 1.7, -2.1, 0.9, 1.1});
    const Tensor offset = floats({kChannels}, {0.1, 0, -0.2, 0.01, 3});
    const Tensor variance = floats({kChannels}, {0.3, 0.1, 2, 0.7, 1});
    const Doubles in = to_doubles(x), scales = to_doubles(scale), offsets = to_doubles(offset);
    const auto expect = [&](const Tensor& y, const Doubles& means, const Doubles& variances) {
      TermSums want(x.elements());
      for (int64_t i = 0; i < x.elements(); ++i) {
        const int64_t c = i % kChannels;
        want.add(i, (in[i] - means[c]) * scales[c] / std::sqrt(variances[c] + 1e-4));
        want.add(i, offsets[c]);
      }
      EXPECT_TRUE(want.admit(y));
    };
    const std::vector inputs{x, scale, offset, mean, variance};
    expect(run_op("FusedBatchNormV3", inputs, {{"is_training", false}}), to_doubles(mean),
           to_doubles(variance));

    const std::vector<Tensor> trained = run_op("FusedBatchNormV3", inputs, {}, 5);
    const Doubles used_mean = to_doubles(trained[3]);
    expect(trained[0], used_mean, to_doubles(trained[4]));
    const double share = static_cast<double>(kChannels) / static_cast<double>(x.elements());
    TermSums means(kChannels), variances(kChannels), slopes(kChannels);
    for (int64_t i = 0; i < x.elements(); ++i) means.add(i % kChannels, in[i] * share);
    std::mt19937 random(1);
    const Tensor dy = random_tensor(random, DType::kFloat32, x.shape());
    for (int64_t i = 0; i < x.elements(); ++i) {
      const int64_t c = i % kChannels;
      variances.add(c, std::pow(in[i] - means.values[c], 2) * share);
      slopes.add(c, dy.values<float>()[i] * (in[i] - used_mean[c]) /
                        std::sqrt(variance.values<float>()[c] + 1e-4));
    }
    EXPECT_TRUE(means.admit(trained[3]));
    EXPECT_TRUE(variances.admit(trained[4]));
    EXPECT_TRUE(slopes.admit(
        run_op("FusedBatchNormGradV3", {dy, x, scale, trained[3], variance, Tensor()}, {}, 2)[1]));
  });
}

TEST(Accuracy, LongSumsAndMeansKeepItAlongEitherAxis) {
  for (const Shape& shape : {Shape{100'000, 3}, Shape{3, 100'000}, Shape{8000, 33}}) {
    for_awkward_data(shape, [&](const Tensor& x) {
      const int32_t axis = shape[0] > shape[1] ? 0 : 1;
      const int64_t columns = shape[1];
      TermSums means(shape[1 - axis]);
      for (int64_t i = 0; const double value : x.values<float>()) {
        means.add(axis == 0 ? i % columns : i / columns, value / static_cast<double>(shape[axis]));
        ++i;
      }
      EXPECT_TRUE(means.admit(run_op("Mean", {x, Tensor::scalar(axis)})));
    });
  }
}

TEST(Accuracy, AnEinsumThatSumsAnOperandFirstKeepsIt) {
  for_awkward_data({4, 20, 30}, [](const Tensor& x) {
    const Doubles in = to_doubles(x);
    TermSums want(4);
    for (int64_t i = 0; i < x.elements(); ++i) want.add(i / 600, in[i] * in[i % 30]);
    EXPECT_TRUE(
        want.admit(run_op("Einsum", {x, x.part({30})}, {{"equation", std::string("abc,c->a")}})));
  });
}

TEST(Accuracy, AnAveragePoolSeesOnlyItsOwnWindow) {
  constexpr int64_t kLength = 400, kTaps = 25;
  for_awkward_data({1, 1, kLength, 1}, [&](const Tensor& x) {
    const Doubles in = to_doubles(x);
    TermSums forward(kLength), backward(kLength);
    for (int64_t i = 0; i < kLength; ++i) {
      const int64_t first = std::max<int64_t>(i - kTaps / 2, 0);
      const int64_t end = std::min(i + kTaps / 2 + 1, kLength);
      for (int64_t j = first; j < end; ++j) {
        forward.add(i, in[j] / static_cast<double>(end - first));
        backward.add(j, in[i] / static_cast<double>(end - first));
      }
    }
    const Attrs window{{"ksize", Ints{1, 1, kTaps, 1}},
                       {"strides", Ints{1, 1, 1, 1}},
                       {"padding", std::string("SAME")}};
    EXPECT_TRUE(forward.admit(run_op("AvgPool", {x}, window)));
    EXPECT_TRUE(backward.admit(run_op("AvgPoolGrad", {ints({1, 1, kLength, 1}), x}, window)));
  });
}

TEST(Accuracy, SoftmaxSubtractsTheMaximumFirst) {
  constexpr int64_t kRows = 20, kClasses = 37;
  for_awkward_data({kRows, kClasses}, [&](const Tensor& x) {
    const Doubles in = to_doubles(x);
    TermSums logarithms(x.elements()), losses(kRows);
    for (int64_t row = 0; row < kRows; ++row) {
      const auto logits = std::span(in).subspan(row * kClasses, kClasses);
      const double most = std::ranges::max(logits);
      double sum = 0;
      for (const double logit : logits) sum += std::exp(logit - most);
      for (int64_t i = 0; i < kClasses; ++i) {
        for (const double term : {logits[i] - most, -std::log(sum)}) {
          logarithms.add(row * kClasses + i, term);
          if (i == 0) losses.add(row, -term);
        }
      }
    }
    EXPECT_TRUE(logarithms.admit(run_op("LogSoftmax", {x})));
    EXPECT_TRUE(losses.admit(
        run_op("SparseSoftmaxCrossEntropyWithLogits", {x, Tensor::zeros(DType::kInt32, {kRows})})));
  });
}

}  // namespace
}  // namespace treadle::test
