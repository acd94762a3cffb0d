#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::array kNumbers{DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64,
                              DType::kUInt8};

Tensor axis(int32_t value) { return Tensor::scalar(value); }

Tensor converted(const Shape& shape, const std::vector<double>& values, DType dtype) {
  // Through int64, so that integers wrap.
  Tensor tensor = Tensor::of<double>(shape, values);
  if (is_integer(dtype)) tensor = run_op("Cast", {tensor}, {{"DstT", DType::kInt64}});
  return run_op("Cast", {tensor}, {{"DstT", dtype}});
}

// With the reduced axes kept.
Tensor naive_reduce(const std::string& op, const Tensor& x, const std::vector<int32_t>& axes) {
  Shape shape = x.shape();
  for (const int32_t reduced : axes) shape.set(reduced, 1);
  const bool max = op == "Max" || op == "Any";
  const bool min = op == "Min" || op == "All";
  std::vector<double> result(shape.elements(), max ? -kInf : min ? kInf : 0);
  const std::vector<double> values = to_doubles(x);
  for (int64_t i = 0; i < x.elements(); ++i) {
    int64_t place = 0;
    int64_t rest = i;
    int64_t stride = 1;
    for (int a = shape.rank() - 1; a >= 0; --a) {
      place += rest % shape[a] * stride;
      stride *= shape[a];
      rest /= x.shape()[a];
    }
    double& fold = result[place];
    fold = max ? std::max(fold, values[i]) : min ? std::min(fold, values[i]) : fold + values[i];
  }
  if (op == "Mean") {
    const int64_t count = x.elements() / shape.elements();
    for (double& sum : result) sum /= static_cast<double>(count);
  }
  return converted(shape, result, x.dtype());
}

void expect_reduces(const std::string& op, const Tensor& x, const std::vector<int32_t>& axes) {
  const Tensor want = naive_reduce(op, x, axes);
  const Tensor list = Tensor::of<int32_t>({std::ssize(axes)}, axes);
  EXPECT_TRUE(near(run_op(op, {x, list}, {{"keep_dims", true}}), want))
      << op << ' ' << name_of(x.dtype()) << to_string(x.shape()) << testing::PrintToString(axes);
}

TEST(Reduce, MatchesANaiveLoopOverAnyAxes) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 240; ++trial) {
    Shape shape;
    std::vector<int32_t> axes;
    for (int a = 0, rank = static_cast<int>(random_int(random, 0, 5)); a < rank; ++a) {
      shape.push_back(random_int(random, 1, shape.elements() < 60 && random() % 2 ? 70 : 3));
      if (random() % 2) axes.push_back(a);
    }
    const std::string op = std::array{"Sum", "Mean", "Max", "Min", "All", "Any"}[trial % 6];
    const DType dtype = op[0] == 'A' ? DType::kBool : kNumbers[trial % 5];
    expect_reduces(op, random_tensor(random, dtype, shape), axes);
  }
}

TEST(Reduce, JoinsThePiecesOfLargeTensors) {
  std::mt19937 random(2);
  for (const Shape& shape : {Shape{2, 70001, 1}, Shape{9001, 7, 1}, Shape{2, 9001, 8},
                             Shape{1, 30011, 3}, Shape{2, 131, 1031}, Shape{700, 9, 17}}) {
    expect_reduces("Mean", random_tensor(random, DType::kFloat32, shape), {1});
  }
}

TEST(Reduce, KeepsLongSumsAccurate) {
  Tensor x = Tensor::uninitialized(DType::kFloat32, {1 << 20, 2});
  std::ranges::fill(x.values<float>(), 0.1F);
  EXPECT_TRUE(near(run_op("Mean", {x, ints({0, 1})}), floats({}, {0.1F}), 2e-6));
  EXPECT_TRUE(near(run_op("Mean", {x, axis(0)}), floats({2}, {0.1F, 0.1F}), 2e-6));
}

TEST(Reduce, MultipliesEveryType) {
  for (const DType dtype : kNumbers) {
    const Tensor x = converted({2, 3}, {2, 3, 50, 4, 5, 6}, dtype);
    EXPECT_TRUE(identical(run_op("Prod", {x, axis(-1)}), converted({2}, {300, 120}, dtype)));
    EXPECT_TRUE(identical(run_op("Prod", {x, axis(0)}), converted({3}, {8, 15, 300}, dtype)));
  }
}

TEST(Reduce, WrapsIntegerSumsButNotMeans) {
  const Tensor x = ints({INT32_MAX, INT32_MAX});
  EXPECT_TRUE(identical(run_op("Sum", {x, axis(0)}), ints({}, {-2})));
  EXPECT_TRUE(identical(run_op("Mean", {x, axis(0)}), ints({}, {INT32_MAX})));
}

TEST(Reduce, KeepsNanInBounds) {
  for (const int64_t place : {0, 17, 99}) {
    Tensor x = Tensor::zeros(DType::kFloat32, {50, 2});
    x.values<float>()[place] = kNan;
    const Tensor columns = place % 2 ? floats({2}, {0, kNan}) : floats({2}, {kNan, 0});
    EXPECT_TRUE(near(run_op("Max", {x, ints({0, 1})}), floats({}, {kNan})));
    EXPECT_TRUE(near(run_op("Min", {x, axis(0)}), columns));
  }
}

TEST(Reduce, GivesTheIdentityForNoElements) {
  const Tensor x = Tensor::zeros(DType::kFloat32, {0, 2});
  for (const auto& [op, want] : std::vector<std::pair<std::string, float>>{
           {"Sum", 0}, {"Prod", 1}, {"Mean", kNan}, {"Max", -kInf}, {"Min", kInf}}) {
    EXPECT_TRUE(near(run_op(op, {x, axis(0)}), floats({2}, {want, want}))) << op;
  }
  EXPECT_TRUE(run_op("All", {Tensor::zeros(DType::kBool, {0}), axis(0)}).values<bool>()[0]);
  EXPECT_EQ(run_op("Sum", {x, axis(1)}).shape(), Shape{0});
}

TEST(Reduce, RefusesBadAxesAndTypes) {
  const Tensor x = Tensor::zeros(DType::kFloat32, {2, 3});
  EXPECT_THAT(error_of("Sum", {x, axis(2)}), HasSubstr("out of range"));
  EXPECT_THAT(error_of("Sum", {x, ints({0, -2})}), HasSubstr("twice"));
  EXPECT_THAT(error_of("Sum", {Tensor::zeros(DType::kBool, {2}), axis(0)}), HasSubstr("bool"));
}

TEST(BiasAddGrad, SumsAllButTheChannels) {
  const Tensor dy = floats({1, 3, 2}, {1, 2, 4, 8, 3, 9});
  EXPECT_THAT(to_doubles(run_op("BiasAddGrad", {dy})), ElementsAre(8, 19));
  EXPECT_THAT(to_doubles(run_op("BiasAddGrad", {dy}, {{"data_format", std::string("NCHW")}})),
              ElementsAre(3, 12, 12));
}

TEST(ArgMax, FindsTheFirstExtremeOfEachRow) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 30; ++trial) {
    const int64_t rows = random_int(random, 1, 20);
    const int64_t length = random_int(random, 1, 150);
    const Tensor x = random_tensor(random, kNumbers[trial % 5], {rows, length});
    const std::vector<double> values = to_doubles(x);
    std::vector<double> largest;
    std::vector<double> smallest;
    for (auto row = values.begin(); row != values.end(); row += length) {
      largest.push_back(static_cast<double>(std::max_element(row, row + length) - row));
      smallest.push_back(static_cast<double>(std::min_element(row, row + length) - row));
    }
    EXPECT_EQ(to_doubles(run_op("ArgMax", {x, axis(1)})), largest);
    EXPECT_EQ(to_doubles(run_op("ArgMin", {x, axis(-1)})), smallest);
  }
}

TEST(ArgMax, PassesOverNan) {
  const Tensor x = floats({3, 2}, {kNan, kNan, 1, kNan, 2, kNan});
  EXPECT_TRUE(
      identical(run_op("ArgMax", {x, axis(0)}, {{"output_type", DType::kInt32}}), ints({2, 0})));
  EXPECT_THAT(error_of("ArgMin", {floats({0}, {}), axis(0)}), HasSubstr("empty"));
}

TEST(TopK, MatchesAStableSort) {
  std::mt19937 random(4);
  for (int trial = 0; trial < 30; ++trial) {
    const int64_t length = random_int(random, 1, 300);
    const int64_t k = random_int(random, 0, length);
    const Tensor x = random_tensor(random, kNumbers[trial % 5], {length});
    const std::vector<double> values = to_doubles(x);
    std::vector<int32_t> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int32_t i) { return std::pair(-values[i], i); });
    order.resize(k);
    const std::vector<Tensor> top = run_op("TopKV2", {x, axis(static_cast<int32_t>(k))}, {}, 2);
    ASSERT_TRUE(identical(top[1], Tensor::of<int32_t>({k}, order)));
    const std::vector<double> got = to_doubles(top[0]);
    for (int64_t i = 0; i < k; ++i) EXPECT_EQ(got[i], values[order[i]]);
  }
}

TEST(TopK, UnsortedGivesTensorFlowsOrder) {
  const auto indices = [](const Tensor& x, int32_t k) {
    return run_op("TopKV2", {x, axis(k)}, {{"sorted", false}}, 2)[1];
  };
  const Tensor digits = floats({10}, {3, 1, 4, 1, 5, 9, 2, 6, 5, 3});
  EXPECT_TRUE(identical(indices(digits, 3), ints({4, 5, 7})));
  EXPECT_TRUE(identical(indices(digits, 4), ints({8, 4, 5, 7})));
  EXPECT_TRUE(identical(indices(digits, 10), ints({5, 7, 4, 8, 2, 0, 9, 6, 1, 3})));
  EXPECT_TRUE(identical(indices(floats({6}, {2, 2, 2, 1, 2, 2}), 4), ints({4, 1, 2, 0})));
}

TEST(TopK, RanksNanLastAndRefusesTooLargeAK) {
  const Tensor x = floats({2, 3}, {kNan, 1, 2, 5, kNan, kNan});
  EXPECT_TRUE(identical(run_op("TopKV2", {x, axis(2)}, {}, 2)[1], ints({2, 2}, {2, 1, 0, 1})));
  const Tensor late = floats({5}, {1, 3, kNan, 3, 2});
  EXPECT_TRUE(identical(run_op("TopKV2", {late, axis(2)}, {}, 2)[1], ints({1, 3})));
  EXPECT_THAT(error_of("TopKV2", {x, axis(4)}), HasSubstr("[2,3]"));
}

TEST(TopK, RefusesRowsTooLongForItsIndexType) {
  const Attrs narrow{{"index_type", DType::kInt16}};
  Tensor x = Tensor::zeros(DType::kFloat32, {32767});
  x.values<float>().back() = 1;
  EXPECT_TRUE(
      identical(run_op("TopKV2", {x, axis(1)}, narrow, 2)[1], Tensor::of<int16_t>({1}, {32766})));
  EXPECT_THAT(error_of("TopKV2", {Tensor::zeros(DType::kFloat32, {40000}), axis(1)}, narrow),
              HasSubstr("at most 32767"));
}

TEST(Cumsum, MatchesANaiveLoopInEveryOrder) {
  std::mt19937 random(5);
  for (int trial = 0; trial < 20; ++trial) {
    const bool exclusive = trial % 2 == 1;
    const bool reverse = trial % 4 >= 2;
    const int64_t length = random_int(random, 1, 6);
    const int64_t inner = std::array{1, 19, 530}[trial % 3];
    const Tensor x = random_tensor(random, kNumbers[trial % 5], {2, length, inner});
    const std::vector<double> values = to_doubles(x);
    std::vector<double> sums(values.size());
    for (int64_t i = 0; i < x.elements(); ++i) {
      const int64_t own = i / inner % length;
      for (int64_t r = 0; r < length; ++r) {
        if (r == own ? !exclusive : (r > own) == reverse) sums[i] += values[i + (r - own) * inner];
      }
    }
    EXPECT_TRUE(
        near(run_op("Cumsum", {x, axis(-2)}, {{"exclusive", exclusive}, {"reverse", reverse}}),
             converted(x.shape(), sums, x.dtype())));
  }
}

TEST(UnsortedSegmentSum, AddsRowsByIdAndDropsNegativeIds) {
  std::mt19937 random(6);
  constexpr int64_t kWidth = 67;
  const Tensor data = random_tensor(random, DType::kInt32, {30, 70, kWidth});
  const Tensor ids = random_tensor(random, DType::kInt32, {30, 70});
  Tensor want = Tensor::zeros(DType::kInt32, {120, kWidth});
  for (int64_t i = 0; i < data.elements(); ++i) {
    const int64_t id = ids.values<int32_t>()[i / kWidth];
    if (id >= 0) want.values<int32_t>()[id * kWidth + i % kWidth] += data.values<int32_t>()[i];
  }
  EXPECT_TRUE(identical(run_op("UnsortedSegmentSum", {data, ids, axis(120)}), want));
  EXPECT_THAT(error_of("UnsortedSegmentSum", {data, ids, axis(50)}), HasSubstr("out of range"));
  EXPECT_THAT(error_of("UnsortedSegmentSum", {data, ints({0}), axis(1)}), HasSubstr("start with"));
}

TEST(InTopK, CountsTiesForTheTargetAndIsFalseWhereItCannotTell) {
  const Tensor scores = floats({5, 3}, {1, 2, 2, 1, 2, 3, 3, 2, kInf, -1, -2, -3, -1, -2, -3});
  const Tensor targets = ints({2, 1, 0, 3, -1});
  EXPECT_TRUE(identical(run_op("InTopK", {scores, targets}, {{"k", int64_t{1}}}),
                        Tensor::of({5}, {true, false, false, false, false})));
  EXPECT_TRUE(identical(run_op("InTopKV2", {scores, targets, number(2)}),
                        Tensor::of({5}, {true, true, false, false, false})));
  EXPECT_THAT(error_of("InTopKV2", {scores, ints({1}), number(2)}), HasSubstr("need 5 targets"));
}

}  // namespace
}  // namespace treadle::test
