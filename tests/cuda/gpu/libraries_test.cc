// Products and windows, in our own kernels and in cuBLAS and cuDNN, against the CPU's kernels.
#include <algorithm>
#include <cmath>

#include "tests/cuda/gpu/gpu_test.h"

namespace treadle::test {
namespace {

using enum DType;
using testing::AllOf;
using testing::HasSubstr;

Tensor sizes_of(const Tensor& tensor) {
  return ints_of({tensor.shape().begin(), tensor.shape().end()});
}

class Matrices : public Gpu {
 protected:
  void check_forms(std::initializer_list<DType> dtypes) {
    const std::vector<std::pair<Shape, Shape>> batches{
        {{}, {}},         {{3}, {3}},          {{3}, {}},        {{}, {3}},
        {{2, 1}, {1, 3}}, {{2, 1, 2}, {3, 1}}, {{70, 1}, {1, 2}}};
    for (const DType dtype : dtypes) {
      for (const auto& [a_batch, b_batch] : batches) {
        for (int form = 0; form < 4; ++form) {
          const int64_t m = between(1, 19), n = between(1, 9), k = between(1, 9);
          Shape a = a_batch, b = b_batch;
          a.append(form / 2 == 1 ? Shape{k, m} : Shape{m, k});
          b.append(form % 2 == 1 ? Shape{n, k} : Shape{k, n});
          expect_as_on_cpu("BatchMatMulV2", {some(a, dtype), some(b, dtype)},
                           {{"adj_x", form / 2 == 1}, {"adj_y", form % 2 == 1}});
        }
      }
    }
  }
};

TEST_F(Matrices, MultiplyInEveryFormAndBatch) {
  check_forms({kFloat32, kFloat64, kInt32, kInt64});
  expect_as_on_cpu("MatMul", {ints({1, 2}, {1 << 30, 7}), ints({2, 1}, {6, 1})});
}

// On an H100, each of these takes another size of tile, and fills neither its last row, its last
// column nor its last stage.
TEST_F(Matrices, MultiplyInTilesOfEverySize) {
  for (const auto [m, k, n] : {std::array<int64_t, 3>{16001, 20, 60},
                               {16001, 36, 12},
                               {4001, 36, 60},
                               {2001, 132, 60},
                               {499, 260, 60},
                               {5, 1028, 60}}) {
    expect_as_on_cpu("MatMul", {some({m, k}), some({k, n})});
  }
}

TEST_F(Matrices, MultiplyInCublas) {
  use_libraries();
  check_forms({kFloat32});
  for (const int64_t n :
       {3, 4}) {  // results at odd addresses, and at those that cuBLAS may count on
    expect_as_on_cpu("BatchMatMulV2", {some({1, 3, 8}), some({5, 8, n})});
  }
  expect_as_on_cpu("MatMul", {some({20, 40000}), some({40000, 24})}, {}, 1,
                   1e-4);  // the CPU splits it
}

class Windows : public Gpu {
 protected:
  // A list for an attribute, with 1 for the batch and the channels.
  Ints spatial(int rank, int64_t most) {
    Ints values(rank + 2, 1);
    for (int i = 1; i <= rank; ++i) values[i] = between(1, most);
    return values;
  }

  void check_convolutions(int rounds, int64_t most_channels) {
    for (int round = 0; round < rounds; ++round) {
      SCOPED_TRACE(round);
      const int rank = 2 + round % 2;
      const int64_t groups = between(1, 3);
      const Ints taps = spatial(rank, 4), dilations = spatial(rank, round % 3 == 0 ? 2 : 1);
      Shape input{between(1, 3)}, filter;
      for (int i = 1; i <= rank; ++i) {
        input.push_back((taps[i] - 1) * dilations[i] + (round % 5 == 0 ? 1 : between(1, 6)));
        filter.push_back(taps[i]);
      }
      filter.append({between(1, most_channels), groups * between(1, most_channels)});
      input.push_back(filter[rank] * groups);
      Attrs attributes{{"strides", spatial(rank, 3)}, {"dilations", dilations}};
      if (round % 6 == 2) {
        attributes.emplace_back("padding", "EXPLICIT");
        attributes.emplace_back("explicit_paddings", Ints{0, 0, between(0, 5), between(0, 5),
                                                          between(0, 2), between(0, 2), 0, 0});
      } else {
        attributes.emplace_back("padding", round % 5 < 2 ? "VALID" : "SAME");
      }
      check_all_directions(rank == 2 ? "Conv2D" : "Conv3D", rank == 2 ? "" : "V2", some(input),
                           some(filter), attributes);
    }
    check_all_directions("DepthwiseConv2dNative", "", some({2, 8, 8, 4}), some({3, 3, 4, 2}),
                         {{"strides", Ints{1, 2, 2, 1}}, {"padding", "SAME"}});
  }

  void check_all_directions(const std::string& op, const std::string& version, const Tensor& x,
                            const Tensor& w, const Attrs& attributes) {
    const Tensor dy = some(OneNode(op, {x, w}, attributes).run({})[0].shape());
    expect_as_on_cpu(op, {x, w}, attributes);
    expect_as_on_cpu(op + "BackpropInput" + version, {sizes_of(x), w, dy}, attributes);
    expect_as_on_cpu(op + "BackpropFilter" + version, {x, sizes_of(w), dy}, attributes);
  }

  void check_pooling(int rounds) {
    for (int round = 0; round < rounds; ++round) {
      SCOPED_TRACE(round);
      const int rank = 2 + round % 2;
      const Ints taps = spatial(rank, 4);
      Shape input{between(1, 3)};
      for (int i = 1; i <= rank; ++i) input.push_back(taps[i] + between(1, 6));
      input.push_back(between(1, 5));
      const Attrs attributes{{"ksize", taps},
                             {"strides", spatial(rank, 3)},
                             {"padding", round % 3 == 0 ? "VALID" : "SAME"}};
      const std::string pool = rank == 2 ? "Pool" : "Pool3D";
      Tensor x = some(input);
      for (float& value : x.values<float>()) value = std::round(3 * value);  // for ties
      expect_as_on_cpu("Avg" + pool, {x}, attributes);
      expect_as_on_cpu("Max" + pool, {x}, attributes);
      for (float& value : x.values<float>()) {
        value = value == 3 ? NAN : value < -1 ? -INFINITY : value;
      }
      const Tensor y = OneNode("Max" + pool, {x}, attributes).run({})[0];
      // The lowest float is among the results, so any tolerance would hide all else.
      expect_as_on_cpu("Max" + pool, {x}, attributes, 1, 0);
      expect_as_on_cpu("Max" + pool + "Grad", {x, y, some(y.shape())}, attributes);
      expect_as_on_cpu("Avg" + pool + "Grad", {sizes_of(x), some(y.shape())}, attributes);
    }
  }
};

TEST_F(Windows, ConvolveNarrowGroupsInAllDirections) { check_convolutions(30, 4); }
TEST_F(Windows, ConvolveWideGroupsInAllDirections) { check_convolutions(30, 24); }

TEST_F(Windows, ConvolveInCudnn) {
  use_libraries();
  check_convolutions(30, 24);
  check_all_directions("Conv2D", "", some({2, 4, 4, 192}), some({3, 3, 192, 160}),
                       {{"strides", Ints{1, 2, 2, 1}}, {"padding", "SAME"}});
}

TEST_F(Windows, ShareOutTheManyPixelsOfAFiltersGradient) {
  for (const int64_t channels : {2, 8}) {
    check_all_directions("Conv2D", "", some({4, 40, 41, 1}), some({2, 5, 1, channels}),
                         {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}});
  }
}

TEST_F(Windows, KeepTheDigitsOfLongSumsOfEqualTerms) {
  const auto filled = [](const Shape& shape, float value) {
    Tensor tensor = Tensor::uninitialized(kFloat32, shape);
    std::ranges::fill(tensor.values<float>(), value);
    return tensor;
  };
  const auto expect_terms = [&](double count, const char* op, const std::vector<Tensor>& inputs) {
    const Attrs valid{{"strides", Ints(4, 1)}, {"padding", "VALID"}};
    const Tensor got = OneNode(op, inputs, valid).run(options)[0];
    const auto [least, most] = std::ranges::minmax(got.values<float>());
    for (const float sum : {least, most}) EXPECT_NEAR(sum / (count * 0.1F), 1, 2e-5) << op << count;
  };
  expect_terms(31 * 31 * 256, "Conv2D",
               {filled({1, 32, 32, 256}, 1), filled({31, 31, 256, 10}, 0.1)});
  expect_terms(4096, "Conv2D", {filled({1, 1, 17000, 4}, 1), filled({1, 1024, 4, 16}, 0.1)});
  expect_terms(99 * 99, "DepthwiseConv2dNative",
               {filled({1, 99, 99, 4}, 1), filled({99, 99, 4, 1}, 0.1)});
  for (const int64_t outputs : {2, 8}) {
    expect_terms(1 << 20, "Conv2DBackpropFilter",
                 {filled({1, 1024, 1025, 1}, 1), ints({1, 2, 1, static_cast<int32_t>(outputs)}),
                  filled({1, 1024, 1024, outputs}, 0.1)});
  }
}

TEST_F(Windows, UpsampleByWindowsThatDoNotOverlap) {
  for (const int64_t channels : {3, 8}) {
    check_all_directions("Conv3D", "V2", some({2, 4, 6, 9, channels}),
                         some({1, 2, 3, channels, 12}),
                         {{"strides", Ints{1, 1, 2, 3, 1}}, {"padding", "VALID"}});
  }
}

TEST_F(Windows, SpreadNanNoFurtherThanTheyReach) {
  for (const int64_t channels : {4, 12}) {
    Tensor x = some({2, 7, 9, 4});
    x.values<float>().front() = x.values<float>()[333] = NAN;  // padding is read from the first
    expect_as_on_cpu("Conv2D", {x, some({3, 3, 4, channels})},
                     {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}});
  }
}

TEST_F(Windows, PoolInBothDirections) { check_pooling(30); }

TEST_F(Windows, HaveTensorflowsMaximumWhereThereIsNoNumber) {
  for (const float value : {NAN, -INFINITY}) {
    Tensor x = some({1, 2, 4, 4, 2});
    std::ranges::fill(x.values<float>(), value);
    for (const auto& [op, input] : {std::pair{"MaxPool3D", x}, {"MaxPool", x.part({2, 4, 4, 2})}}) {
      Ints taps(input.shape().rank(), 2);
      taps.front() = taps.back() = 1;
      expect_as_on_cpu(op, {input}, {{"ksize", taps}, {"strides", taps}, {"padding", "VALID"}});
    }
  }
}

TEST_F(Windows, FallBackOnOurKernelsWhereCudnnHasNone) {
  if (!simulate("choosy cuDNN")) GTEST_SKIP() << "only the simulator can make cuDNN refuse";
  use_libraries();
  check_convolutions(20, 16);
}

TEST_F(Windows, FallBackOnOurKernelsWhereCudnnRefusesTheLaunch) {
  if (!simulate("refused launches")) GTEST_SKIP() << "only the simulator can make cuDNN refuse";
  use_libraries();
  check_convolutions(8, 16);
  check_pooling(6);
}

TEST_F(Windows, PoolWhatIsTooLargeForCudnn) {
  const auto window = [](int64_t taps) {
    return Attrs{{"ksize", Ints{1, 1, taps, 1}}, {"strides", Ints(4, 1)}, {"padding", "VALID"}};
  };
  simulate("failing libraries");
  for (const char* op : {"MaxPool", "AvgPool"}) {
    expect_as_on_cpu(op, {some({65536, 1, 3, 1})}, window(2));
    expect_as_on_cpu(op, {some({1, 1, 1110, 2})}, window(1100));
  }
}

TEST_F(Gpu, NormalizesBatchesInBothFormats) {
  for (const auto& [format, shape] : {std::pair{"NHWC", Shape{3, 4, 2, 5}},
                                      {"NCHW", {3, 5, 4, 2}},
                                      {"NDHWC", {2, 2, 3, 2, 5}},
                                      {"NCHW", {4, 5, 1, 1}},
                                      {"NHWC", {1, 1, 1, 5}}}) {
    for (const bool training : {false, true}) {
      const Tensor variance = floats({5}, {0.5, 1, 2, 0.1, 3});
      Attrs attributes{{"data_format", format}, {"is_training", training}, {"epsilon", 0.01F}};
      expect_as_on_cpu("FusedBatchNormGradV3",
                       {some(shape), some(shape), some({5}), some({5}), variance, some({0})},
                       attributes, 3, 1e-4);
      attributes.emplace_back("exponential_avg_factor", 0.25F);
      expect_as_on_cpu("FusedBatchNormV3", {some(shape), some({5}), some({5}), some({5}), variance},
                       attributes, 5, 1e-4);
    }
  }
}

TEST_F(Gpu, TakesTheSoftmaxOfLargeAndMaskedLogits) {
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    expect_as_on_cpu(op, {some({3, 7, 1001})});
    expect_as_on_cpu(op, {some({2, 70000})});
    expect_as_on_cpu(op, {floats({4, 1}, {3, NAN, INFINITY, -2})});
    expect_as_on_cpu(
        op,
        {floats({5, 2}, {1000, 1001, -INFINITY, 0, NAN, 0, INFINITY, 0, -INFINITY, -INFINITY})});
  }
}

// A grid's y and z end at 65,535, and these calls have no kernel of ours to fall back on.
TEST_F(Gpu, LibrariesTakeMoreThanAShortGridHolds) {
  constexpr int64_t kMany = 70000;
  use_libraries();
  expect_as_on_cpu("BatchMatMulV2", {some({kMany, 2, 2}), some({kMany, 2, 2})});
  expect_as_on_cpu("Softmax", {some({kMany, 2})});
  const Tensor x = some({kMany, 1, 1, 2}), vector = floats({2}, {0.5, 2});
  for (const bool training : {false, true}) {
    expect_as_on_cpu("FusedBatchNormV3", {x, vector, vector, vector, vector},
                     {{"is_training", training}}, 3, 1e-3);
  }
  expect_as_on_cpu("FusedBatchNormGradV3", {some(x.shape()), x, vector, vector, vector, some({0})},
                   {{"is_training", true}}, 3, 1e-3);
}

// The simulator ends the process if one does.
TEST_F(Gpu, EmptyTensorsNeverReachALibrary) {
  const Attrs conv{{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}};
  const Attrs pool{
      {"ksize", Ints{1, 2, 2, 1}}, {"strides", Ints{1, 2, 2, 1}}, {"padding", "VALID"}};
  const Tensor none = some({0, 4, 4, 2}), filter = some({3, 3, 2, 2}), vector = some({2});
  for (const OneNode& node :
       {OneNode("Conv2D", {none, filter}, conv),
        OneNode("Conv2DBackpropFilter", {none, sizes_of(filter), none}, conv),
        OneNode("AvgPool", {none}, pool),
        OneNode("AvgPoolGrad", {ints({1, 1, 4, 2}), some({1, 0, 2, 2})}, pool),
        OneNode("FusedBatchNormV3", {none, vector, vector, vector, vector}, {}, 3),
        OneNode("Softmax", {none}), OneNode("MatMul", {some({3, 0}), some({0, 2})})}) {
    const std::vector<Tensor> got = node.run({.device = "cuda"}), want = node.run({});
    for (size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(near(got[i], want[i]));
  }
}

std::vector<OneNode> large_products(const Tensor& images) {
  const Tensor matrix = images.part({128, 128});
  return {OneNode("MatMul", {matrix, matrix}),
          OneNode("Conv2D", {images, images.part({3, 3, 32, 32})},
                  {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}})};
}

TEST_F(Gpu, Tf32IsOffUnlessAskedFor) {
  for (const OneNode& node : large_products(some({2, 16, 16, 32}))) {
    const Tensor want = node.run({})[0];
    EXPECT_TRUE(near(node.run({.device = "cuda"})[0], want, 1e-5));
    const Tensor rounded = node.run({.device = "cuda", .allow_tf32 = true})[0];
    EXPECT_TRUE(near(rounded, want, 1e-2));
    if (simulate("")) {  // a real GPU may lack it
      EXPECT_FALSE(near(rounded, want, 1e-5));
    }
  }
}

TEST_F(Gpu, Bfloat16RoundsOnlyProductsWithWeights) {
  GraphBuilder builder;
  builder.placeholder("x", DType::kFloat32);
  builder.add("layer", "MatMul", {"x", builder.constant(some({128, 128}))});
  builder.add("square", "MatMul", {"x", "x"});
  const Graph graph = builder.build();
  const Session::Feeds feeds{{"x", some({128, 128})}};
  const Session session(graph, {.device = "cuda", .precision = "bfloat16"});
  const auto got = session.run({"layer", "square"}, feeds);
  const auto want = Session(graph).run({"layer", "square"}, feeds);
  EXPECT_TRUE(near(got[0], want[0], 3e-2));
  EXPECT_TRUE(near(got[1], want[1], 1e-5));
  if (simulate("")) {  // a real GPU may lack it
    EXPECT_EQ(session.device().precision, "bfloat16");
    EXPECT_FALSE(near(got[0], want[0], 1e-4));
  }
}

TEST_F(Gpu, AFailedCallIsReportedWithItsNode) {
  if (!simulate("failing libraries")) GTEST_SKIP() << "only the simulator can make a call fail";
  use_libraries();
  const auto expect_failure = [&](const OneNode& node, const char* call) {
    EXPECT_THAT(error_of([&] { node.run(options); }),
                AllOf(HasSubstr("node 'node'"), HasSubstr(call)));
  };
  const Tensor x = some({2, 16, 16, 32}), vector = some({32});
  expect_failure(large_products(x)[0], "cublasGemmEx");
  expect_failure(large_products(x)[1], "cudnnBackendExecute");
  const Attrs uneven{{"ksize", Ints{1, 2, 3, 1}}, {"strides", Ints(4, 1)}, {"padding", "SAME"}};
  expect_failure({"AvgPool", {x}, uneven}, "cudnnPoolingForward");
  expect_failure({"MaxPool", {x}, uneven}, "cudnnPoolingForward");
  expect_failure({"AvgPoolGrad", {sizes_of(x), x}, uneven}, "cudnnPoolingBackward");
  expect_failure({"FusedBatchNormV3", {x, vector, vector, vector, vector}},
                 "cudnnBatchNormalizationForwardTraining");
  simulate("failing launches");
  expect_failure({"Tanh", {x}}, "cudaLaunchKernel");
}

}  // namespace
}  // namespace treadle::test
