#include <cmath>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

Tensor as_type(const Tensor& tensor, DType dtype) {
  return run_op("Cast", {tensor}, {{"DstT", dtype}});
}

TEST(SpecialFunctions, HaveTheirKnownValues) {
  for (const auto& [op, x, y] : std::initializer_list<std::tuple<std::string, double, double>>{
           {"Tan", 1, 1.5574077246549},
           {"Asin", 0.5, 0.5235987755983},
           {"Acos", 0.5, 1.0471975511966},
           {"Sinh", 1, 1.1752011936438},
           {"Cosh", 1, 1.5430806348152},
           {"Asinh", 1, 0.8813735870195},
           {"Acosh", 2, 1.3169578969248},
           {"Atanh", 0.5, 0.5493061443341},
           {"Lgamma", 5, std::log(24)},
           {"Digamma", 1, -0.5772156649015},
           {"Ndtri", 0.975, 1.9599639845401},
           {"Erfinv", std::erf(1), 1},
           {"Erfinv", std::erf(1e-20), 1e-20},
           {"BesselI0e", 1, 0.4657596075936},
           {"BesselI1e", 1, 0.2079104153497},
           {"Inv", 4, 0.25}}) {
    EXPECT_TRUE(near(run_op(op, {Tensor::scalar(x)}), Tensor::scalar(y), 1e-12)) << op;
    EXPECT_TRUE(near(run_op(op, {Tensor::scalar(static_cast<float>(x))}),
                     Tensor::scalar(static_cast<float>(y))))
        << op;
  }
}

TEST(GuardedProducts, AreZeroWhereTheirGuardIs) {
  const std::vector inputs{floats({2}, {0, 2}), floats({2}, {kNan, 1})};
  EXPECT_TRUE(near(run_op("Xdivy", inputs), floats({2}, {0, 2})));
  EXPECT_TRUE(near(run_op("Xlogy", inputs), floats({2}, {0, 0})));
  EXPECT_TRUE(near(run_op("Xlog1py", inputs), floats({2}, {0, std::log(4.F)})));
  EXPECT_TRUE(near(run_op("MulNoNan", {inputs[1], inputs[0]}), floats({2}, {0, 2})));
}

TEST(TruncatingDivision, RoundsTowardsZero) {
  EXPECT_TRUE(identical(run_op("TruncateDiv", {ints({-7, 7}), number(2)}), ints({-3, 3})));
  EXPECT_TRUE(identical(run_op("TruncateDiv", {floats({2}, {-7, 7}), floats({}, {2})}),
                        floats({2}, {-3, 3})));
  EXPECT_TRUE(identical(run_op("Mod", {ints({-7, 7}), number(2)}), ints({-1, 1})));
  EXPECT_TRUE(
      identical(run_op("TruncateMod", {floats({1}, {-7}), floats({}, {2})}), floats({1}, {-1})));
  EXPECT_THAT(error_of("Mod", {number(1), number(0)}), HasSubstr("by zero"));
}

TEST(ApproximateEqual, HoldsUpToAndAtTheTolerance) {
  const std::vector operands{floats({3}, {1, 1, 1}), floats({3}, {1.25F, 1.5F, 1.75F})};
  EXPECT_TRUE(identical(run_op("ApproximateEqual", operands, {{"tolerance", 0.5F}}),
                        Tensor::of({3}, {true, true, false})));
}

TEST(Bits, AreCombinedAndShiftedByAnAmountThatIsClamped) {
  const std::vector inputs{ints({12, -8}), ints({10, 99})};
  EXPECT_TRUE(identical(run_op("BitwiseAnd", inputs), ints({8, 96})));
  EXPECT_TRUE(identical(run_op("BitwiseOr", inputs), ints({14, -5})));
  EXPECT_TRUE(identical(run_op("BitwiseXor", inputs), ints({6, -101})));
  EXPECT_TRUE(identical(run_op("LeftShift", inputs), ints({12288, 0})));
  EXPECT_TRUE(identical(run_op("RightShift", inputs), ints({0, -1})));
  EXPECT_TRUE(identical(run_op("Invert", {inputs[0]}), ints({-13, 7})));
}

TEST(Bitcast, SplitsAndJoinsAlongTheLastAxis) {
  const Tensor whole = Tensor::of<uint64_t>({1}, {0x400000003f800000});
  const Tensor parts = floats({1, 2}, {1, 2});
  EXPECT_TRUE(identical(run_op("Bitcast", {whole}, {{"type", DType::kFloat32}}), parts));
  EXPECT_TRUE(identical(run_op("Bitcast", {parts}, {{"type", DType::kUInt64}}), whole));
  EXPECT_THAT(error_of("Bitcast", {floats({1}, {1})}, {{"type", DType::kUInt64}}),
              HasSubstr("axis of 2"));
}

TEST(Empty, IsZeros) {
  EXPECT_TRUE(
      identical(run_op("Empty", {ints({1, 2})}, {{"dtype", DType::kInt32}}), ints({1, 2}, {0, 0})));
}

TEST(WideUnsigned, AreCastOverTheirWholeRange) {
  const Tensor large = Tensor::of<uint64_t>({2}, {3000000000, uint64_t{3} << 62});
  const Tensor reals = Tensor::of<double>({2}, {3e9, 0x3p62});
  EXPECT_TRUE(identical(as_type(large, DType::kFloat64), reals));
  EXPECT_TRUE(identical(as_type(reals, DType::kUInt64), large));
  EXPECT_TRUE(
      identical(as_type(ints({-1}), DType::kUInt32), Tensor::of<uint32_t>({1}, {UINT32_MAX})));
  EXPECT_THAT(error_of("GatherV2", {ints({1}), Tensor::of<uint32_t>({1}, {UINT32_MAX}), number(0)}),
              HasSubstr("4294967295"));
}

TEST(Halves, EachOpComputesInFloat32AndRoundsItsResult) {
  for (const auto& [dtype, large] :
       {std::pair{DType::kFloat16, 2048.F}, {DType::kBFloat16, 256.F}}) {
    const auto half = [type = dtype](const Shape& shape, std::initializer_list<float> values) {
      return as_type(floats(shape, values), type);
    };
    const Tensor x = half({1, 1, 3, 1}, {large, 1, 1});
    EXPECT_TRUE(identical(run_op("AddV2", {x, half({}, {1})}), half(x.shape(), {large, 2, 2})));
    EXPECT_TRUE(identical(run_op("Sum", {x, ints({0, 1, 2, 3})}), half({}, {large + 2})));
    EXPECT_TRUE(identical(run_op("ArgMin", {x.part({3}), number(0)}), longs({}, {1})));
    EXPECT_TRUE(
        identical(run_op("Conv2D", {x, half({1, 2, 1, 1}, {1, 2})},
                         {{"strides", Ints{1, 1, 1, 1}}, {"padding", std::string("VALID")}}),
                  half({1, 1, 2, 1}, {large + 2, 3})));
    const Tensor one = floats({1}, {1});
    const auto normed = run_op("FusedBatchNormV3", {x, one, one, one, one},
                               {{"is_training", false}, {"epsilon", 0.F}}, 2);
    EXPECT_TRUE(identical(normed[0], x));
    EXPECT_TRUE(identical(normed[1], one));
  }
}

TEST(Quantiles, AreNanOutsideTheirDomainAndInfiniteAtItsEnds) {
  const Tensor expected = floats({6}, {kNan, kNan, -kInf, kInf, kNan, kNan});
  EXPECT_TRUE(near(run_op("Ndtri", {floats({6}, {-kInf, -1, 0, 1, 2, kInf})}), expected));
  EXPECT_TRUE(near(run_op("Erfinv", {floats({6}, {-kInf, -2, -1, 1, 2, kInf})}), expected));
}

TEST(NextAfter, StepsAsTheStandardLibraryDoesBetweenAllKindsOfFloat) {
  const auto check = []<class T>(T tiny) {
    const T most = std::numeric_limits<T>::max();
    const std::initializer_list<T> all{-T{kInf}, -most, -1,   -tiny,   -T{0},  0,
                                       tiny,     2,     most, T{kInf}, T{kNan}};
    const int64_t count = std::ssize(all);
    Tensor expected = Tensor::zeros(dtype_of<T>(), {count, count});
    auto out = expected.values<T>().begin();
    for (const T from : all) {
      for (const T to : all) *out++ = std::nextafter(from, to);
    }
    EXPECT_TRUE(identical(
        run_op("NextAfter", {Tensor::of({count, 1}, all), Tensor::of({count}, all)}), expected));
  };
  check(std::numeric_limits<float>::min());
  check(std::numeric_limits<double>::min());
}

}  // namespace
}  // namespace treadle::test
