#include <fmt/format.h>
#include <gmock/gmock.h>

#include "runtime/compile/passes.h"
#include "tests/support/probe.h"
#include "tests/support/text_program.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> pipelined(const std::string& program) {
  TextProgram text(program);
  return text.run(fuse_epilogues).run(fuse_formulas).run(fuse_pipelines, false).lines();
}

TEST(FusePipelines, AFormulaStaysInTheCacheBetweenTwoProducts) {
  EXPECT_THAT(
      pipelined(R"(
    x: float32[4000,32] = argument
    w: float32[32,32] = weights
    p: float32[4000,32] = matmul(x, w)
    a: float32[4000,32] = tanh(p)
    y: float32[4000,32] = matmul(a, w)
    return y)"),
      ElementsAre("y = pipeline{s0 = matmul(x, w); s1 = tanh(s0); s2 = matmul(s1, w)}(s2)"));
}

TEST(FusePipelines, TakesThinBandsToHaveEnoughButNoneOfUnderTwoTiles) {
  for (const int rows : {196, 98}) {
    const std::string program = fmt::format(R"(
      x: float32[{0},64] = argument
      v: float32[64,512] = weights
      w: float32[512,64] = weights
      p: float32[{0},512] = matmul(x, v)
      a: float32[{0},512] = tanh(p)
      y: float32[{0},64] = matmul(a, w)
      return y)",
                                            rows);
    EXPECT_EQ(pipelined(program).size() == 1, rows == 196);
  }
}

TEST(FusePipelines, SmallStepsAndLargeWeightsAreLeftAlone) {
  for (const auto& [rows, columns] : {std::pair(4, 32), std::pair(4000, 4096)}) {
    const std::string program = fmt::format(R"(
      x: float32[{0},32] = argument
      w: float32[32,{1}] = weights
      p: float32[{0},{1}] = matmul(x, w)
      y: float32[{0},{1}] = tanh(p)
      return y)",
                                            rows, columns);
    EXPECT_THAT(pipelined(program), ElementsAre("p = matmul(x, w)", "y = tanh(p)"));
  }
}

// Layers of images, each of which reads the last and perhaps an earlier one.
class RandomNetwork {
 public:
  explicit RandomNetwork(std::mt19937& random) : random_(random) {
    input = draw({one_of({1, 1, 2, 3}), one_of({4, 12, 13, 24, 40}), one_of({1, 5, 8}), 8});
    layers_.push_back({builder_.placeholder("x", DType::kFloat32), input.shape()});
    for (int64_t count = random_int(random, 2, 7); count > 0; --count) add_layer();
    fetches.push_back(layers_.back().name);
    if (one_of({0, 0, 1}) == 1) fetches.push_back(any_layer().name);
  }

  Graph graph() { return builder_.build(); }

  Tensor input;
  std::vector<std::string> fetches;

 private:
  struct Layer {
    std::string name;
    Shape shape;
  };

  int64_t one_of(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_int(random_, 0, std::ssize(choices) - 1)];
  }
  const Layer& any_layer() { return layers_[random_int(random_, 0, std::ssize(layers_) - 1)]; }
  Tensor draw(const Shape& shape) { return random_tensor(random_, DType::kFloat32, shape); }
  std::string weights(const Shape& shape) { return builder_.constant(draw(shape)); }
  std::string list(std::initializer_list<int64_t> values) {
    const std::vector<int32_t> narrow(values.begin(), values.end());
    return builder_.constant(Tensor::of<int32_t>({std::ssize(narrow)}, narrow));
  }
  std::string add(const char* op, const std::vector<std::string>& inputs,
                  const Attrs& attributes = {}) {
    return builder_.add("", op, inputs, attributes);
  }

  std::string window(const std::string& x, Shape& shape) {
    const int64_t taps = one_of({1, 2, 3, 3, 5});
    const int64_t stride = one_of({1, 1, 2, 3});
    const bool same = taps > shape[1] || one_of({0, 1}) == 1;
    shape.set(1, (shape[1] - (same ? 1 : taps)) / stride + 1);
    Attrs attributes = {{"strides", Ints{1, stride, 1, 1}}, {"padding", same ? "SAME" : "VALID"}};
    const int64_t kind = one_of({0, 1, 2, 3});
    if (kind == 0) {
      return add("DepthwiseConv2dNative", {x, weights({taps, 1, shape[3], 1})}, attributes);
    }
    if (kind == 1) return add("Conv2D", {x, weights({taps, 1, shape[3], shape[3]})}, attributes);
    attributes.emplace_back("ksize", Ints{1, taps, 1, 1});
    return add(kind == 2 ? "MaxPool" : "AvgPool", {x}, attributes);
  }

  void add_layer() {
    auto [x, shape] = layers_.back();
    const Layer other = any_layer();
    switch (random_int(random_, 0, 12)) {
      case 0:
      case 1:
      case 2: x = window(x, shape); break;
      case 3: {
        const std::string w = weights({shape[3], 32});
        shape.set(3, 32);
        x = add("Relu", {add("BiasAdd", {add("BatchMatMulV2", {x, w}), weights({32})})});
        break;
      }
      case 4: x = add("Mul", {x, add("Sigmoid", {x})}); break;
      case 5:
        x = add("AddV2", {x, other.shape == shape ? other.name : weights({shape[1], 1, 1})});
        break;
      case 6:
        x = add("Sub", {x, add("Mean", {x, list({one_of({1, 2, 3})})}, {{"keep_dims", true}})});
        break;
      case 7:  // attention along the width
        x = add("BatchMatMulV2",
                {add("Softmax", {add("BatchMatMulV2", {x, x}, {{"adj_y", true}})}), x});
        break;
      case 8:
        x = add("Transpose", {x, list({0, 2, 1, 3})});
        shape = {shape[0], shape[2], shape[1], shape[3]};
        break;
      case 9: {
        const int axis = static_cast<int>(one_of({0, 1, 3, 3}));
        x = add("ConcatV2", {x, add("Neg", {x}), builder_.constant(number(axis))});
        shape.set(axis, 2 * shape[axis]);
        break;
      }
      case 10: {  // the images as one, or one as several
        const int64_t rows = shape[0] * shape[1];
        const int64_t images = shape[0] == 1 && rows % 2 == 0 ? 2 : 1;
        shape = {images, rows / images, shape[2], shape[3]};
        x = window(add("Reshape", {x, list({shape[0], shape[1], shape[2], shape[3]})}), shape);
        break;
      }
      default: {
        const int axis = static_cast<int>(one_of({1, 2, 3}));
        const int64_t begin = shape[axis] > 1 ? one_of({0, 1}) : 0;
        shape.set(axis, std::max<int64_t>(shape[axis] / 2, 1));
        x = add("Slice",
                {x, list({0, axis == 1 ? begin : 0, axis == 2 ? begin : 0, axis == 3 ? begin : 0}),
                 list({shape[0], shape[1], shape[2], shape[3]})});
      }
    }
    layers_.push_back({x, shape});
  }

  std::mt19937& random_;
  GraphBuilder builder_;
  std::vector<Layer> layers_;
};

TEST(Pipelines, GiveTheResultsOfTheirStepsAndTheSameBitsAtEveryBudget) {
  constexpr Tuning kEager{.share_all_work = true, .make_every_pipeline = true};
  std::mt19937 random(1);
  int fused = 0;
  for (int round = 0; round < 400; ++round) {
    SCOPED_TRACE(round);
    RandomNetwork network(random);
    const Graph graph = network.graph();
    const auto run = [&](int threads, const Tuning* tuning, Trace* trace) {
      const ScopedNumThreads budget(threads);
      return verifying_session(graph, {.tuning = tuning})
          .run(network.fetches, {{"x", network.input}}, {.trace = trace});
    };
    Trace apart;
    Trace together;
    const std::vector<Tensor> want = run(1, nullptr, &apart);
    const std::vector<Tensor> got = run(1, &kEager, &together);
    const std::vector<Tensor> shared = run(3, &kEager, nullptr);
    fused += together.events.size() < apart.events.size() ? 1 : 0;
    for (size_t i = 0; i < want.size(); ++i) {
      ASSERT_TRUE(near(got[i], want[i], 1e-4));
      ASSERT_TRUE(identical(shared[i], got[i]));
    }
  }
  EXPECT_GT(fused, 200);
}

// One row of it has no stride, and could take a shortcut that has no epilogue.
TEST(Pipelines, KeepTheEpilogueOfALongFilter) {
  std::mt19937 random(1);
  GraphBuilder b;
  const auto draw = [&](const Shape& shape) {
    return random_tensor(random, DType::kFloat32, shape);
  };
  b.add("c", "Conv2D", {b.placeholder("x", DType::kFloat32), b.constant(draw({1, 33, 2, 8}))},
        {{"strides", Ints{1, 2, 1, 1}}, {"padding", "SAME"}});
  b.add("y", "Tanh", {b.add("", "Relu", {b.add("", "BiasAdd", {"c", b.constant(draw({8}))})})});
  const Session session = verifying_session(b.build());
  const Session::Feeds feeds = {{"x", draw({1, 64, 2000, 2})}};
  EXPECT_TRUE(near(session.run({"y"}, feeds)[0], session.run({"y", "c"}, feeds)[0], 1e-4));
}

TEST(Pipelines, HideNoLargeTensorFromTheMemoryLimit) {
  GraphBuilder b;
  const std::string column = b.add(
      "", "Reshape",
      {b.add("", "Softmax", {b.placeholder("x", DType::kFloat32)}), b.constant(ints({-1, 1}))});
  const std::string distances = b.add("", "Sub", {column, b.placeholder("row", DType::kFloat32)});
  b.add("y", "Sum", {b.add("", "Abs", {distances}), b.constant(number(1))});
  const Session::Feeds feeds = {{"x", Tensor::zeros(DType::kFloat32, {16, 4096})},
                                {"row", Tensor::zeros(DType::kFloat32, {1, 8192})}};
  Trace trace;
  verifying_session(b.build(), {.memory_limit = 50 << 20}).run({"y"}, feeds, {.trace = &trace});
  // With the softmax's 16 rows as its bands, each would hold 128 MB.
  EXPECT_EQ(trace.events.front().op, "Softmax");
  EXPECT_THAT(trace.events.front().fused, testing::Not(testing::Contains("y")));
}

}  // namespace
}  // namespace treadle::test
