// The expected numbers are TensorFlow 2.19's.
#include <cmath>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

Tensor input() { return floats({1, 1, 3, 2}, {1, 2, 4, 8, 3, 9}); }
Tensor pair(float a, float b) { return floats({2}, {a, b}); }

TEST(BatchNorm, AppliesTheGivenStatisticsInInference) {
  for (const char* op : {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}) {
    const auto got = run_op(op, {input(), pair(2, 3), pair(2, 3), pair(3, 4), pair(7, 8)},
                            {{"is_training", false}}, 5);
    EXPECT_TRUE(
        near(got[0], floats({1, 1, 3, 2}, {0.488153, 0.878693, 2.755924, 7.242614, 2, 8.303268})));
    EXPECT_TRUE(identical(got[1], pair(3, 4)));
    EXPECT_TRUE(identical(got[2], pair(7, 8)));
  }
}

TEST(BatchNorm, MeasuresTheBatchInTraining) {
  const auto got =
      run_op("FusedBatchNormV3", {input(), pair(2, 3), pair(2, 3), Tensor(), Tensor()}, {}, 6);
  EXPECT_TRUE(near(got[0], floats({1, 1, 3, 2},
                                  {-0.672527, -1.205456, 4.138021, 4.617483, 2.534505, 5.587973})));
  EXPECT_TRUE(near(got[1], pair(2.666667, 6.333333)));
  EXPECT_TRUE(near(got[2], pair(2.333333, 14.333333)));
  EXPECT_TRUE(near(got[3], pair(2.666667, 6.333333)));
  EXPECT_TRUE(near(got[4], pair(1.555556, 9.555555)));
}

TEST(BatchNorm, MovesRunningAveragesWithTheChannelsFirst) {
  const Tensor x = floats({1, 2, 1, 3, 1}, {1, 4, 3, 2, 8, 9});
  const auto got =
      run_op("FusedBatchNormV3", {x, pair(2, 3), pair(2, 3), pair(2, 3), pair(2, 3)},
             {{"exponential_avg_factor", 0.25F}, {"data_format", std::string("NCDHW")}}, 3);
  EXPECT_TRUE(near(
      got[0], floats(x.shape(), {-0.672527, 4.138021, 2.534505, -1.205456, 4.617483, 5.587973})));
  EXPECT_TRUE(near(got[1], pair(2.166667, 3.833333)));
  EXPECT_TRUE(near(got[2], pair(2.083333, 5.833333)));
}

TEST(BatchNorm, HasNoStatisticsForAnEmptyBatch) {
  const Tensor x = Tensor::zeros(DType::kFloat32, {0, 1, 3, 2});
  const auto got =
      run_op("FusedBatchNormV3", {x, pair(2, 3), pair(2, 3), Tensor(), Tensor()}, {}, 3);
  EXPECT_EQ(got[0].shape(), x.shape());
  EXPECT_TRUE(near(got[2], pair(NAN, NAN)));
  const auto inferred =
      run_op("FusedBatchNormV3", {x, pair(2, 3), pair(2, 3), pair(3, 4), pair(7, 8)},
             {{"is_training", false}}, 3);
  EXPECT_TRUE(near(inferred[1], pair(NAN, NAN)));
  EXPECT_TRUE(near(inferred[2], pair(NAN, NAN)));
}

TEST(BatchNorm, KeepsALargeMeanInOneStepWithAConvolutionAResidualAndARelu) {
  GraphBuilder b;
  const auto both = [&](float value) { return b.constant(pair(value, value)); };
  b.add("conv", "Conv2D",
        {b.placeholder("x", DType::kFloat32), b.constant(floats({1, 1, 2, 2}, {1, 0, 0, 1}))},
        {{"strides", Ints{1, 1, 1, 1}}, {"padding", std::string("VALID")}});
  b.add("bias", "BiasAdd", {"conv", both(1e6)});
  b.add("norm", "FusedBatchNormV3", {"bias", both(0.7), both(0.1), both(1e6), both(4)},
        {{"is_training", false}, {"epsilon", 0.0F}});
  b.add("y", "Relu", {b.add("sum", "AddV2", {"norm", "x"})});
  Trace trace;
  const Tensor y = Session(b.build()).run({"y"}, {{"x", input()}}, {.trace = &trace})[0];
  EXPECT_TRUE(near(y, floats(y.shape(), {1.45, 2.8, 5.5, 10.9, 4.15, 12.25}), 1e-6));
  EXPECT_EQ(trace.events.back().name, "conv");
  EXPECT_THAT(trace.events.back().fused, testing::ElementsAre("bias", "norm", "sum", "y"));
}

TEST(BatchNorm, GivesGradientsInBothModes) {
  const Tensor dy = floats({1, 1, 3, 2}, {1, 4, 16, 64, 9, 81});
  const Tensor trained =
      floats(dy.shape(), {-4.78753, 9.279994, 5.039497, -100.23032, 0.251974, -111.05746});
  const Tensor frozen =
      floats(dy.shape(), {0.755924, 4.242614, 12.094776, 67.88183, 6.803311, 85.91294});
  for (const bool training : {true, false}) {
    const auto got =
        run_op("FusedBatchNormGradV3", {dy, input(), pair(2, 3), pair(3, 4), pair(7, 8), Tensor()},
               {{"is_training", training}}, 5);
    EXPECT_TRUE(near(got[0], training ? trained : frozen));
    EXPECT_TRUE(near(got[1], pair(5.291465, 230.86893)));
    EXPECT_TRUE(near(got[2], pair(26, 149)));
    EXPECT_EQ(got[4].elements(), 0);
  }
}

TEST(BatchNorm, RefusesOperandsOfTheWrongShape) {
  const Tensor two = pair(1, 1);
  EXPECT_THAT(error_of("FusedBatchNormV3", {input(), floats({1}, {1}), two, two, two}),
              HasSubstr("the scale"));
  EXPECT_THAT(error_of("FusedBatchNormV3", {two, two, two, two, two}), HasSubstr("rank 4 or 5"));
  EXPECT_THAT(error_of("FusedBatchNormGradV3", {two, input(), two, two, two, two}),
              HasSubstr("[1,1,3,2]"));
}

}  // namespace
}  // namespace treadle::test
