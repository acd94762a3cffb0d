// The unary, activation, binary, compare and elementwise gradient ops.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Doubles = std::vector<double>;

constexpr int32_t kLowest = std::numeric_limits<int32_t>::min();
constexpr int32_t kHighest = std::numeric_limits<int32_t>::max();

Tensor cast(const Tensor& x, DType dtype, bool truncate = false) {
  return run_op("Cast", {x}, {{"DstT", dtype}, {"Truncate", truncate}});
}

Tensor vector_of(DType dtype, const Doubles& values) {
  return cast(Tensor::of<double>({std::ssize(values)}, values), dtype);
}

Tensor bools(const Shape& shape, std::initializer_list<bool> values) {
  return Tensor::of(shape, values);
}

struct Example {
  std::string op;
  std::vector<Doubles> inputs;
  Doubles want;
  Attrs attributes = {};
};

void expect_examples(std::initializer_list<DType> types, const std::vector<Example>& examples) {
  for (const DType dtype : types) {
    for (const auto& [op, inputs, want, attributes] : examples) {
      std::vector<Tensor> tensors(inputs.size());
      std::ranges::transform(inputs, tensors.begin(),
                             [&](const Doubles& x) { return vector_of(dtype, x); });
      const Tensor got = run_op(op, tensors, attributes);
      EXPECT_TRUE(got.dtype() == dtype || got.dtype() == DType::kBool) << op;
      EXPECT_TRUE(near(got, vector_of(got.dtype(), want), 1e-6)) << op << " " << name_of(dtype);
    }
  }
}

constexpr auto kFloats = {DType::kFloat32, DType::kFloat64};
constexpr auto kSigned = {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64};

TEST(Unary, FloatFunctionsGiveKnownValues) {
  expect_examples(kFloats, {
                               {"Sqrt", {{4, 0, -1}}, {2, 0, kNan}},
                               {"Rsqrt", {{4, 0, kInf}}, {0.5, kInf, 0}},
                               {"Reciprocal", {{4, -0.0}}, {0.25, -kInf}},
                               {"Exp", {{0, 1, -kInf}}, {1, 2.7182818, 0}},
                               {"Expm1", {{1e-10}}, {1e-10}},
                               {"Log", {{2, 0, -1}}, {0.6931472, -kInf, kNan}},
                               {"Log1p", {{1e-10, -1}}, {1e-10, -kInf}},
                               {"Sin", {{1, kInf}}, {0.841471, kNan}},
                               {"Cos", {{1, 0}}, {0.5403023, 1}},
                               {"Atan", {{1, -kInf}}, {0.7853982, -1.5707963}},
                               {"Erf", {{0.5, -kInf}}, {0.5204999, -1}},
                               {"Erfc", {{0.5, -kInf}}, {0.4795001, 2}},
                               {"Floor", {{1.5, -1.5}}, {1, -2}},
                               {"Ceil", {{1.5, -1.5}}, {2, -1}},
                               {"Round", {{0.5, 1.5, 2.5, -2.5}}, {0, 2, 2, -2}},
                               {"Rint", {{0.5, 1.5, 2.6}}, {0, 2, 3}},
                               {"Sign", {{kNan, -kInf}}, {kNan, -1}},
                               {"IsNan", {{1, kInf, kNan}}, {0, 0, 1}},
                               {"IsInf", {{1, -kInf, kNan}}, {0, 1, 0}},
                               {"IsFinite", {{1, kInf, kNan}}, {1, 0, 0}},
                           });
}

TEST(Activation, GivesKnownValuesAndKeepsNan) {
  expect_examples(kFloats, {
                               {"Relu", {{-1, 7, kNan}}, {0, 7, kNan}},
                               {"Relu6", {{-1, 7, kNan}}, {0, 6, kNan}},
                               {"LeakyRelu", {{-1, 7, kNan}}, {-0.2, 7, kNan}},
                               {"LeakyRelu", {{-1, 7}}, {-2, 7}, {{"alpha", 2.f}}},
                               {"Elu", {{-1, 2, kNan}}, {-0.6321206, 2, kNan}},
                               {"Selu", {{-1, 2, kNan}}, {-1.1113307, 2.101402, kNan}},
                               {"Sigmoid", {{1, -kInf, kInf, kNan}}, {0.7310586, 0, 1, kNan}},
                               {"Tanh", {{1, -kInf, kNan}}, {0.7615942, -1, kNan}},
                               {"Softplus", {{0, -kInf, kInf, kNan}}, {0.6931472, 0, kInf, kNan}},
                               {"Softsign", {{-3, 1, kNan}}, {-0.75, 0.5, kNan}},
                           });
}

TEST(Binary, FloatFunctionsGiveKnownValues) {
  expect_examples(kFloats,
                  {
                      {"RealDiv", {{1, 1, 0}, {4, 0, 0}}, {0.25, kInf, kNan}},
                      {"RealDiv", {{1, 8}, {4}}, {0.25, 2}},
                      {"RealDiv", {{4}, {1, 8}}, {4, 0.5}},
                      {"DivNoNan", {{1, kNan, 0}, {4, 0, kNan}}, {0.25, 0, kNan}},
                      {"FloorMod", {{-0.5, 1}, {2, 0}}, {1.5, kNan}},
                      {"Pow", {{4, -2, -2}, {0.5, -1, 0.5}}, {2, -0.5, kNan}},
                      {"Atan2", {{1, 0}, {-1, 0}}, {2.3561945, 0}},
                      {"Maximum", {{kNan, 1}, {1, kNan}}, {kNan, kNan}},
                      {"Minimum", {{kNan, 1}, {1, kNan}}, {kNan, kNan}},
                      {"ClipByValue", {{kNan, 5, 5}, {0, kNan, 0}, {1, 9, kNan}}, {kNan, 5, 5}},
                      {"NotEqual", {{kNan}, {kNan}}, {1}},
                      {"GreaterEqual", {{kNan, 1}, {1, kNan}}, {0, 0}},
                  });
}

TEST(Binary, SignedTypesAgree) {
  expect_examples(kSigned,
                  {
                      {"Abs", {{-3, 0, 2}}, {3, 0, 2}},
                      {"Neg", {{-3, 2}}, {3, -2}},
                      {"Sign", {{-3, 0, 2}}, {-1, 0, 1}},
                      {"Relu6", {{-3, 2, 9}}, {0, 2, 6}},
                      {"FloorDiv", {{7, -7, 7, -7, -6}, {2, 2, -2, -2, 2}}, {3, -4, -4, 3, -3}},
                      {"FloorMod", {{7, -7, 7, -7, -6}, {2, 2, -2, -2, 2}}, {1, 1, -1, -1, 0}},
                      {"Pow", {{-2, 0, 3}, {5, 0, 2}}, {-32, 1, 9}},
                      {"SquaredDifference", {{1, 5}, {4, 3}}, {9, 4}},
                  });
}

TEST(Unary, RoundOfIntegersIsZeroAsInTensorFlow) {
  expect_examples({DType::kInt32, DType::kInt64}, {{"Round", {{-3, 2}}, {0, 0}}});
}

TEST(Binary, AllNumericTypesAgree) {
  const Doubles x{6, 4, 9};
  const Doubles y{3, 4, 10};
  expect_examples({DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64, DType::kUInt8},
                  {
                      {"Square", {x}, {36, 16, 81}},
                      {"Add", {x, y}, {9, 8, 19}},
                      {"AddV2", {x, {1}}, {7, 5, 10}},
                      {"AddN", {x}, x},
                      {"AddN", std::vector(20, x), {120, 80, 180}},
                      {"Sub", {{9}, x}, {3, 5, 0}},
                      {"Mul", {x, y}, {18, 16, 90}},
                      {"Div", {{6, 0}, {3, 4}}, {2, 0}},
                      {"Maximum", {x, y}, {6, 4, 10}},
                      {"Minimum", {x, y}, {3, 4, 9}},
                      {"ClipByValue", {x, {0, 5, 8}, {5, 9, 7}}, {5, 5, 8}},
                      {"Equal", {x, y}, {0, 1, 0}},
                      {"NotEqual", {x, y}, {1, 0, 1}},
                      {"Less", {x, y}, {0, 0, 1}},
                      {"LessEqual", {x, y}, {0, 1, 1}},
                      {"Greater", {x, y}, {1, 0, 0}},
                      {"GreaterEqual", {x, y}, {1, 1, 0}},
                  });
}

TEST(Binary, IntegersWrapAndNeverTrap) {
  expect_examples({DType::kInt32}, {
                                       {"AddV2", {{kHighest}, {1}}, {kLowest}},
                                       {"Mul", {{65536}, {65536}}, {0}},
                                       {"Abs", {{kLowest}}, {kLowest}},
                                       {"Div", {{kLowest, -7}, {-1, 2}}, {kLowest, -3}},
                                       {"FloorDiv", {{kLowest}, {-1}}, {kLowest}},
                                       {"FloorMod", {{kLowest}, {-1}}, {0}},
                                       {"Pow", {{2, -1}, {31, kHighest}}, {kLowest, -1}},
                                   });
  expect_examples({DType::kInt64}, {{"Div", {{-0x1p63}, {-1}}, {-0x1p63}}});
  expect_examples({DType::kUInt8},
                  {{"Sub", {{1}, {2}}, {255}}, {"Div", {{255, 7}, {255}}, {1, 0}}});
}

TEST(Binary, IntegerFaultsAreErrors) {
  for (const char* op : {"Div", "FloorDiv", "FloorMod"}) {
    EXPECT_THAT(error_of(op, {ints({1, 2}), ints({1, 0})}), HasSubstr("division by zero"));
  }
  EXPECT_THAT(error_of("Pow", {ints({2}), ints({-3})}), HasSubstr("negative power"));
}

TEST(Binary, BroadcastsBothWaysAndToNothing) {
  EXPECT_TRUE(identical(run_op("Sub", {ints({2, 1}, {10, 20}), ints({1, 2, 3})}),
                        ints({2, 3}, {9, 8, 7, 19, 18, 17})));
  EXPECT_EQ(run_op("Div", {ints({0, 1}, {}), ints({0, 0})}).shape(), Shape({0, 2}));
}

TEST(Binary, BiasAddFollowsTheDataFormat) {
  const Tensor x = Tensor::zeros(DType::kFloat32, {1, 2, 2});
  const Tensor bias = floats({2}, {1, 2});
  EXPECT_THAT(to_doubles(run_op("BiasAdd", {x, bias})), ElementsAre(1, 2, 1, 2));
  EXPECT_THAT(to_doubles(run_op("BiasAdd", {x, bias}, {{"data_format", "NCHW"}})),
              ElementsAre(1, 1, 2, 2));
}

TEST(Binary, WrongShapesAndTypesAreNamed) {
  const Tensor two = ints({1, 2});
  const Tensor one = ints({1});
  EXPECT_THAT(error_of("Mul", {two, ints({1, 2, 3})}), HasSubstr("[2] and [3]"));
  EXPECT_THAT(error_of("AddN", {two, one}), HasSubstr("[2] and [1]"));
  EXPECT_THAT(error_of("ReluGrad", {two, one}), HasSubstr("[2] and [1]"));
  EXPECT_THAT(error_of("BiasAdd", {ints({1, 2}, {1, 2}), one}), HasSubstr("2 channels"));
  EXPECT_THAT(error_of("ClipByValue", {two, one, two}), HasSubstr("scalar"));
  EXPECT_THAT(error_of("RealDiv", {two, two}), HasSubstr("int32"));
  EXPECT_THAT(error_of("Exp", {two}), HasSubstr("int32"));
}

TEST(Compare, LogicFollowsItsTruthTables) {
  const Doubles x{0, 0, 1, 1};
  const Doubles y{0, 1, 0, 1};
  expect_examples({DType::kBool}, {
                                      {"LogicalNot", {x}, {1, 1, 0, 0}},
                                      {"LogicalAnd", {x, y}, {0, 0, 0, 1}},
                                      {"LogicalOr", {x, y}, {0, 1, 1, 1}},
                                      {"Equal", {x, y}, {1, 0, 0, 1}},
                                      {"NotEqual", {x, y}, {0, 1, 1, 0}},
                                  });
}

TEST(Compare, IncompatibleShapesMayBeMerelyUnequal) {
  const std::vector inputs{ints({1, 2}), ints({1, 2, 3})};
  const Attrs lenient{{"incompatible_shape_error", false}};
  EXPECT_TRUE(identical(run_op("Equal", inputs, lenient), Tensor::scalar(false)));
  EXPECT_TRUE(identical(run_op("NotEqual", inputs, lenient), Tensor::scalar(true)));
  EXPECT_THAT(error_of("Equal", inputs), HasSubstr("broadcast"));
}

TEST(Compare, AVectorSelectsRowsInSelectAndColumnsInSelectV2) {
  const Tensor condition = bools({2}, {true, false});
  for (const DType dtype : {DType::kFloat32, DType::kInt64, DType::kUInt8, DType::kInt16}) {
    const Tensor x = cast(ints({2, 2}, {1, 2, 3, 4}), dtype);
    const Tensor y = cast(ints({2, 2}, {5, 6, 7, 8}), dtype);
    EXPECT_THAT(to_doubles(run_op("Select", {condition, x, y})), ElementsAre(1, 2, 7, 8));
    EXPECT_THAT(to_doubles(run_op("SelectV2", {condition, x, y})), ElementsAre(1, 6, 3, 8));
    EXPECT_TRUE(identical(run_op("Select", {Tensor::scalar(false), x, y}), y));
  }
  EXPECT_THAT(error_of("Select", {condition, ints({1}), ints({1})}), HasSubstr("condition"));
}

TEST(ElementwiseGradient, GivesKnownValues) {
  expect_examples(kFloats,
                  {
                      {"ReluGrad", {{2, 2, 2, kInf}, {1, 0, kNan, -1}}, {2, 0, 0, kNan}},
                      {"Relu6Grad", {{2, 2, 2}, {0, 3, 6}}, {0, 2, 0}},
                      {"LeakyReluGrad", {{2, 2}, {0, 3}}, {0.4, 2}},
                      {"EluGrad", {{2, 2}, {-0.25, 3}}, {1.5, 2}},
                      {"SeluGrad", {{2, 2}, {-0.25, 3}}, {3.0161986816947537, 2.101401974710961}},
                      {"SoftplusGrad", {{2, 2, 2}, {0, kInf, -kInf}}, {1, 2, 0}},
                      {"SoftsignGrad", {{2, 2}, {-1, 3}}, {0.5, 0.125}},
                      {"ReciprocalGrad", {{2, kInf}, {3, 0}}, {-12, 0}},
                      {"SigmoidGrad", {{0.25}, {2}}, {0.375}},
                      {"TanhGrad", {{0.5}, {2}}, {1.5}},
                      {"SqrtGrad", {{4, 0, 0}, {2, 0, 1}}, {0.25, 0, kInf}},
                      {"RsqrtGrad", {{2, kInf}, {3, 0}}, {-12, 0}},
                  });
}

TEST(Cast, KeepsSmallIntegersBetweenAllTypes) {
  Doubles values(37);
  std::iota(values.begin(), values.end(), 0);
  const auto types = {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16,
                      DType::kInt8,    DType::kUInt8,   DType::kInt16,   DType::kUInt16,
                      DType::kInt32,   DType::kInt64};
  for (const DType from : types) {
    const Tensor x = vector_of(from, values);
    for (const DType to : types) {
      EXPECT_EQ(to_doubles(cast(cast(x, to), DType::kFloat64)), values)
          << name_of(from) << " to " << name_of(to);
    }
    const Doubles truths = to_doubles(cast(cast(cast(x, DType::kBool), from), DType::kInt32));
    EXPECT_EQ(truths[0], 0);
    EXPECT_EQ(std::ranges::count(truths, 1), 36);
  }
}

TEST(Cast, FloatsGoTowardsZeroAndAreDefinedOutOfRange) {
  for (const DType from : kFloats) {
    const Tensor x = vector_of(from, {-1.9, 300.5, 3e9, kNan});
    EXPECT_THAT(to_doubles(cast(x, DType::kInt32)), ElementsAre(-1, 300, kLowest, kLowest));
    EXPECT_THAT(to_doubles(cast(x, DType::kUInt8)), ElementsAre(0, 255, 0, 0));
    EXPECT_THAT(to_doubles(cast(x, DType::kBool)), ElementsAre(1, 1, 1, 1));
  }
  EXPECT_THAT(to_doubles(cast(ints({300, -1}), DType::kUInt8)), ElementsAre(44, 255));
}

TEST(Cast, SixteenBitFloatsRoundToEvenUnlessTruncated) {
  const auto through = [](DType dtype, std::initializer_list<float> x, bool truncate = false) {
    return to_doubles(cast(cast(floats({std::ssize(x)}, x), dtype, truncate), DType::kFloat32));
  };
  EXPECT_THAT(through(DType::kFloat16, {2049, -2051, 65519, 65520, 0x1.8p-24f, 0x1p-25f, kNan}),
              ElementsAre(2048, -2052, 65504, kInf, 0x1p-23, 0, testing::IsNan()));
  EXPECT_THAT(through(DType::kBFloat16, {257, -259, kInf, kNan}),
              ElementsAre(256, -260, kInf, testing::IsNan()));
  EXPECT_THAT(through(DType::kFloat16, {-2051}, true), ElementsAre(-2050));
  EXPECT_THAT(through(DType::kBFloat16, {259}, true), ElementsAre(258));
}

// A run flushes what is not normal, so no step on the way may be smaller than the result.
TEST(Softplus, KeepsItsPrecisionDownToTheSmallestNormalResults) {
  for (const float x : {-77.0F, -82.4923F, -86.99F}) {
    const float got = run_op("Softplus", {floats({1}, {x})}).values<float>()[0];
    EXPECT_NEAR(got / std::exp(double{x}), 1, 1e-6) << x;
  }
}

}  // namespace
}  // namespace treadle::test
