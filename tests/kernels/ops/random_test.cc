#include <algorithm>
#include <numeric>

#include "tests/support/ops.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

Attrs seeded(DType dtype, int64_t seed, int64_t seed2) {
  return {{"dtype", dtype}, {"seed", seed}, {"seed2", seed2}};
}

// The values of one node, in runs of one session that ask for so many each.
std::vector<Tensor> draws(const std::string& op, const Attrs& attributes,
                          std::initializer_list<int32_t> counts) {
  GraphBuilder b;
  b.add("y", op, {b.placeholder("shape", DType::kInt32)}, attributes);
  const Session session = test::verifying_session(b.build(), {});
  std::vector<Tensor> values;
  for (const int32_t count : counts) {
    values.push_back(session.run({"y"}, {{"shape", ints({count})}})[0]);
  }
  return values;
}

TEST(Random, SeedsGiveTheValuesOfTensorFlowsFirstRun) {
  const std::vector shape{ints({5})};
  EXPECT_TRUE(identical(
      run_op("RandomUniform", shape, seeded(DType::kFloat32, -3, 0)),
      floats({5}, {0.267591357f, 0.88762486f, 0.400246143f, 0.869338393f, 0.575801015f})));
  EXPECT_TRUE(near(run_op("RandomStandardNormal", shape, seeded(DType::kFloat32, 1, 2)),
                   floats({5}, {-1.0467793f, 0.8397046f, 1.2358364f, 2.0637853f, 0.3037427f}),
                   1e-6));
  EXPECT_TRUE(identical(
      run_op("RandomUniform", {ints({3})}, seeded(DType::kFloat64, 0, 5)),
      Tensor::of<double>({3}, {0.41114489054580483, 0.1902514517613627, 0.4118405407792909})));
  EXPECT_TRUE(near(
      run_op("RandomStandardNormal", {ints({3})}, seeded(DType::kFloat64, 1, 2)),
      Tensor::of<double>({3}, {0.58105877128258, -1.557429113677359, 1.555896998265924}), 1e-13));
}

TEST(Random, ANodeWithoutSeedsPassesTheVerifier) {
  EXPECT_EQ(draws("RandomUniform", seeded(DType::kFloat32, 0, 0), {5})[0].shape(), Shape{5});
}

TEST(Random, ManyValuesHaveTheirDistributionsMoments) {
  constexpr int32_t kCount = 100001;
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const auto& [op, mean, mean_square] :
         {std::tuple{"RandomUniform", 0.5, 1 / 3.0}, {"RandomStandardNormal", 0, 1}}) {
      std::vector<double> x = to_doubles(run_op(op, {ints({kCount})}, seeded(dtype, 7, 8)));
      EXPECT_NEAR(std::reduce(x.begin(), x.end()) / kCount, mean, 0.015);
      EXPECT_NEAR(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / kCount, mean_square,
                  0.015);
      std::ranges::sort(x);
      EXPECT_LT(std::ranges::unique(x).size(), kCount / 100U) << "pieces repeat one another";
    }
  }
}

TEST(Random, RunsOfOtherSizesGiveTheValuesOfATensorFlowSession) {
  const auto expect = [](const std::string& op, DType dtype, const std::vector<double>& want) {
    std::vector<double> got;
    for (const Tensor& run : draws(op, seeded(dtype, 1, 2), {2, 3, 0, 1, 2})) {
      std::ranges::copy(to_doubles(run), std::back_inserter(got));
    }
    EXPECT_THAT(got, testing::Pointwise(testing::DoubleNear(1e-6), want)) << op;
  };
  expect("RandomUniform", DType::kFloat32,
         {0.4063967, 0.8575996, 0.6038654, 0.5261081, 0.5278358, 0.1598299, 0.499455, 0.062847});
  expect("RandomUniform", DType::kFloat64,
         {0.2511745, 0.4431668, 0.8309233, 0.2226877, 0.3866244, 0.2786393, 0.9956402, 0.6805271});
  expect(
      "RandomStandardNormal", DType::kFloat32,
      {-1.0467793, 0.8397046, -0.1640252, -0.9909105, -1.0895659, 1.2089236, 0.4533023, 1.0876547});
  expect("RandomStandardNormal", DType::kFloat64,
         {0.5810588, -1.5574291, 0.5996942, 0.1039347, -0.4695133, -1.0875802, -0.0847149,
          -0.0395216});
}

TEST(Random, UnseededValuesDifferOnEveryRun) {
  const auto values = draws("RandomStandardNormal", seeded(DType::kFloat32, 0, 0), {9, 9});
  EXPECT_FALSE(identical(values[0], values[1]));
}

TEST(StatelessRandom, GivesTensorFlowsValues) {
  const auto start = run_op("StatelessRandomGetKeyCounter", {ints({-7, 2})}, {}, 2);
  const std::vector inputs{ints({3}), start[0], start[1], Tensor::scalar(3)};
  EXPECT_TRUE(identical(run_op("StatelessRandomUniformV2", inputs),
                        floats({3}, {0.409358025f, 0.696981072f, 0.400391936f})));
  EXPECT_TRUE(near(run_op("StatelessRandomNormalV2", inputs),
                   floats({3}, {-1.2630594f, -0.43704832f, 0.77533263f}), 1e-6));
}

TEST(Sampling, SeedsGiveTensorFlowsValues) {
  const Attrs seeds{{"seed", int64_t{3}}, {"seed2", int64_t{4}}};
  EXPECT_TRUE(
      near(run_op("TruncatedNormal", {ints({5})}, seeded(DType::kFloat32, 3, 4)),
           floats({5}, {0.28962207F, -0.27345106F, -0.29865932F, 0.13109374F, 0.18132125F})));
  EXPECT_TRUE(identical(run_op("RandomUniformInt", {ints({5}), number(-3), number(100)}, seeds),
                        ints({36, 17, 43, 19, 86})));
  const Tensor halves = run_op("RandomUniform", {ints({2})}, seeded(DType::kFloat16, 3, 4));
  EXPECT_TRUE(identical(run_op("Cast", {halves}, {{"DstT", DType::kFloat32}}),
                        floats({2}, {257 / 1024.F, 580 / 1024.F})));
  EXPECT_THAT(error_of("RandomUniformInt", {ints({5}), number(3), number(3)}, seeds),
              testing::HasSubstr("less than maxval"));
}

Tensor two_rows_of_logits() { return floats({2, 4}, {0, 1, -kInf, 2, 1, 1, 1, 1}); }

TEST(Sampling, ChoicesAndShufflesGoOnInTensorFlowsStreams) {
  const Attrs seeds{{"seed", int64_t{3}}, {"seed2", int64_t{4}}};
  GraphBuilder b;
  b.add("picks", "Multinomial", {b.constant(two_rows_of_logits()), b.constant(number(3))}, seeds);
  b.add("order", "RandomShuffle", {b.constant(ints({0, 1, 2, 3, 4, 5}))}, seeds);
  const Session session = test::verifying_session(b.build(), {});
  const auto first = session.run({"picks", "order"}, {});
  const auto second = session.run({"picks", "order"}, {});
  EXPECT_TRUE(identical(first[0], longs({2, 3}, {3, 3, 1, 3, 0, 0})));
  EXPECT_TRUE(identical(second[0], longs({2, 3}, {3, 3, 1, 1, 2, 1})));
  EXPECT_TRUE(identical(first[1], ints({3, 1, 0, 5, 2, 4})));
  EXPECT_TRUE(identical(second[1], ints({3, 0, 1, 5, 4, 2})));
}

TEST(StatelessRandom, ASeedAndItsKeyGiveTensorFlowsValuesAlike) {
  const Tensor seed = ints({-7, 2});
  const auto key = run_op("StatelessRandomGetKeyCounterAlg", {seed}, {}, 3);
  EXPECT_TRUE(identical(key[2], run_op("StatelessRandomGetAlg", {})));
  const auto check = [&](const std::string& op, const Tensor& want,
                         const std::vector<Tensor>& bounds = {}) {
    for (const std::string version : {"", "V2"}) {
      std::vector<Tensor> inputs = version.empty() ? std::vector{seed} : key;
      inputs.insert(inputs.begin(), ints({static_cast<int32_t>(want.elements())}));
      inputs.insert(inputs.end(), bounds.begin(), bounds.end());
      EXPECT_TRUE(near(run_op(op + version, inputs, {{"dtype", want.dtype()}}), want)) << op;
    }
  };
  check("StatelessRandomUniform", floats({2}, {0.409358025F, 0.696981072F}));
  check("StatelessRandomNormal", floats({2}, {-1.2630594F, -0.43704832F}));
  check("StatelessTruncatedNormal", floats({2}, {-1.2630594F, -0.43704832F}));
  check("StatelessRandomUniformInt", ints({344, 357, 787}), {number(0), number(1000)});
  check("StatelessRandomUniformFullInt", ints({-1774950952, 483997357}));
  EXPECT_TRUE(identical(run_op("StatelessMultinomial", {two_rows_of_logits(), number(3), seed}),
                        longs({2, 3}, {1, 1, 3, 0, 1, 2})));
  EXPECT_TRUE(
      identical(run_op("StatelessShuffle", {ints({0, 1, 2, 3, 4, 5}), key[0], key[1], key[2]}),
                ints({0, 3, 5, 2, 4, 1})));
}

TEST(StatelessRandom, CarriesIntoTheUpperHalfOfItsCounterAsTensorFlowDoes) {
  const auto from = [](int64_t counter, int32_t count) {
    return run_op(
        "StatelessRandomUniformV2",
        {ints({count}), Tensor::of<uint64_t>({1}, {5}),
         Tensor::of<uint64_t>({2}, {static_cast<uint64_t>(counter), 7}), Tensor::scalar(1)});
  };
  const Tensor want = floats({9}, {0.7154577970504761F, 0.7056149244308472F, 0.1719762086868286F,
                                   0.08777642250061035F, 0.6268967390060425F, 0.7279213666915894F,
                                   0.2857391834259033F, 0.2641652822494507F, 0.4505096673965454F});
  EXPECT_TRUE(identical(from(-1, 9), want));
  EXPECT_TRUE(identical(from(-64, 261).part({9}, 252), want));
}

TEST(StatelessRandom, RefusesOtherAlgorithmsAndShortSeeds) {
  const Tensor one = Tensor::zeros(DType::kUInt64, {1});
  const Tensor two = Tensor::zeros(DType::kUInt64, {2});
  EXPECT_THAT(error_of("StatelessRandomUniformV2", {ints({3}), one, two, Tensor::scalar(2)}),
              testing::HasSubstr("Philox"));
  EXPECT_THAT(error_of("StatelessRandomUniformV2", {ints({3}), one, one, Tensor::scalar(1)}),
              testing::HasSubstr("counter"));
  EXPECT_THAT(error_of("StatelessRandomGetKeyCounter", {one}), testing::HasSubstr("two integers"));
}

TEST(Random, RefusesIntegersAndNegativeSizes) {
  EXPECT_THAT(error_of("RandomUniform", {ints({2})}, seeded(DType::kInt32, 1, 1)),
              testing::HasSubstr("int32"));
  EXPECT_THAT(error_of("RandomUniform", {ints({-2})}, seeded(DType::kFloat32, 1, 1)),
              testing::HasSubstr("-2"));
}

TEST(RngReadAndSkip, GivesTheStateAndThenMovesItsCounterOn) {
  GraphBuilder b;
  b.add("state", "VarHandleOp", {}, {{"dtype", DType::kInt64}});
  b.add("old", "RngReadAndSkip",
        {"state", b.constant(number(1)), b.constant(Tensor::scalar(uint64_t{2}))});
  const Session session = verifying_session(b.build(), {});
  session.set_variables({{"state", longs({3}, {-12, 5, -7})}});
  EXPECT_TRUE(identical(session.run({"old"}, {})[0], longs({3}, {-12, 5, -7})));
  EXPECT_TRUE(identical(session.run({"old"}, {})[0], longs({3}, {500, 6, -7})));
  EXPECT_TRUE(identical(session.variable("state"), longs({3}, {1012, 6, -7})));
}

}  // namespace
}  // namespace treadle::test
