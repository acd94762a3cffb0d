// Several nodes as one step, against the CPU's results.
#include "tests/cuda/gpu/gpu_test.h"
#include "tests/support/loops.h"
#include "tests/support/probe.h"
#include "tests/support/random_graph.h"

namespace treadle::test {
namespace {

class Fused : public Gpu {
 protected:
  std::string weights(const Shape& shape) { return b.constant(some(shape)); }
  std::string apply(const char* op, const std::vector<std::string>& inputs,
                    const Attrs& attributes = {}) {
    return b.add("", op, inputs, attributes);
  }

  std::string mean(const std::string& y) {
    return apply("Mean", {y, b.constant(ints({-1}))}, {{"keep_dims", true}});
  }

  std::string layer_norm(const std::string& y, int64_t width) {
    const std::string centre = mean(y);
    const std::string variance = mean(apply("SquaredDifference", {y, centre}));
    const std::string scale =
        apply("Rsqrt", {apply("AddV2", {variance, b.constant(floats({}, {1e-3}))})});
    return apply("Mul", {apply("Mul", {apply("Sub", {y, centre}), scale}), weights({width})});
  }

  std::string batch_norm_and_swish(const std::string& y, int64_t channels) {
    const std::string scale = apply("Rsqrt", {apply("Exp", {weights({channels})})});
    const std::string shift = apply("Mul", {weights({channels}), scale});
    const std::string normal = apply("Sub", {apply("Mul", {y, scale}), shift});
    return apply("Mul", {normal, apply("Sigmoid", {normal})});
  }

  void expect_steps(size_t count, const std::string& y, const Tensor& input) {
    SCOPED_TRACE(to_string(input.shape()));
    const Graph graph = b.build();
    const Session::Feeds feeds{{x, input}};
    const Placement placement = placement_of(graph, "cuda", {y}, feeds);
    EXPECT_EQ(placement.steps.size(), count);
    for (const Placement::Step& step : placement.steps) EXPECT_EQ(step.device, "cuda:0") << step.op;
    EXPECT_TRUE(
        near(Session(graph, options).run({y}, feeds)[0], Session(graph).run({y}, feeds)[0], 2e-5));
  }

  GraphBuilder b;
  std::string x = b.placeholder("x", DType::kFloat32);
};

TEST_F(Fused, ALayerNormIsOneKernelForRowsOfAnyLength) {
  for (const Shape& shape : {Shape{1, 4}, {300, 7}, {3, 100}, {5, 768}, {2, 4099}, {64, 20000}}) {
    expect_steps(1, layer_norm(apply("AddV2", {x, weights({shape[1]})}), shape[1]), some(shape));
  }
}

TEST_F(Fused, ReductionsAlongOtherAxesStayApart) {
  const std::string of_columns = apply("Mean", {x, b.constant(ints({0}))});
  expect_steps(2, apply("Sub", {x, of_columns}), some({12, 12}));
  // The means of the rows, but each taken from a column.
  expect_steps(2, apply("Sub", {x, apply("Mean", {x, b.constant(ints({1}))})}), some({12, 12}));
}

TEST_F(Fused, ALongSumOfEqualTermsKeepsItsDigits) {
  Tensor tenths = Tensor::uninitialized(DType::kFloat32, {64, 1 << 17});
  std::ranges::fill(tenths.values<float>(), 0.1F);
  const std::string y = mean(x);
  const Tensor means = Session(b.build(), {.device = "cuda"}).run({y}, {{x, tenths}})[0];
  EXPECT_TRUE(near(means, tenths.part({64, 1}), 2e-7));
}

TEST_F(Fused, AProductTakesAnyFormulaAndWhatReducesItsRows) {
  const std::string product = apply("MatMul", {x, weights({20, 24})});
  const Tensor input = some({9, 20});
  expect_steps(1, batch_norm_and_swish(product, 24), input);
  expect_steps(1, layer_norm(apply("Tanh", {product}), 24), input);
  expect_steps(1, apply("Exp", {mean(apply("Tanh", {product}))}), input);
  expect_steps(1, apply("Less", {product, weights({24})}), input);
  expect_steps(2, apply("AddV2", {product, apply("MatMul", {x, weights({20, 24})})}), input);
  expect_steps(2, apply("AddV2", {product, weights({2, 9, 24})}), input);
}

TEST_F(Fused, AConvolutionWithConstantWeightsTakesItsEpilogueWhateverCudnnDoes) {
  use_libraries();
  for (const char* trouble : {"", "choosy cuDNN", "refused launches"}) {
    if (!simulate(trouble) && *trouble != 0) continue;
    const Attrs attributes{{"strides", Ints{1, 2, 1, 1}}, {"padding", "SAME"}};
    const Tensor input = some({2, 8, 7, 6});
    const std::string forward = apply("Conv2D", {x, weights({3, 2, 6, 20})}, attributes);
    expect_steps(1, batch_norm_and_swish(forward, 20), input);
    const std::string transposed =
        apply("Conv2DBackpropInput", {b.constant(ints({2, 16, 7, 5})), weights({3, 2, 5, 6}), x},
              attributes);
    expect_steps(1, batch_norm_and_swish(transposed, 5), input);
  }
}

TEST_F(Fused, ASmallLayerAndItsEpilogueNeedNoLibrary) {
  simulate("failing libraries");
  const Attrs same{{"strides", Ints(4, 1)}, {"padding", "SAME"}};
  const Tensor input = some({2, 8, 7, 16});
  for (const int64_t group : {4, 8, 16}) {
    const std::string y = apply("Conv2D", {x, weights({3, 3, group, 16})}, same);
    expect_steps(1, apply("AddV2", {batch_norm_and_swish(y, 16), x}), input);
  }
  const std::string doubled =
      apply("Conv2DBackpropInput", {b.constant(ints({2, 16, 14, 8})), weights({2, 2, 8, 16}), x},
            {{"strides", Ints{1, 2, 2, 1}}, {"padding", "SAME"}});
  expect_steps(1, batch_norm_and_swish(doubled, 8), input);
  const std::string positive = apply("Exp", {weights({16})});
  expect_steps(1,
               apply("FusedBatchNormV3",
                     {apply("Conv2D", {x, weights({1, 1, 16, 16})}, same), weights({16}),
                      weights({16}), weights({16}), positive},
                     {{"is_training", false}}),
               input);
}

TEST_F(Fused, ADepthwiseConvolutionAndItsEpilogueNeedNoLibrary) {
  simulate("failing libraries");
  for (const int64_t channels : {3, 8}) {
    const std::string flat = apply("DepthwiseConv2dNative", {x, weights({3, 5, channels, 1})},
                                   {{"strides", Ints{1, 2, 2, 1}}, {"padding", "SAME"}});
    expect_steps(1, flat, some({2, 8, 9, channels}));
    expect_steps(1, batch_norm_and_swish(flat, channels), some({2, 8, 9, channels}));
    for (const int64_t side : {3, 5, 7}) {
      expect_steps(1,
                   apply("DepthwiseConv2dNative", {x, weights({side, side, channels, 1})},
                         {{"strides", Ints(4, 1)}, {"padding", "SAME"}}),
                   some({2, 8, 9, channels}));
    }
    const std::string deep =
        apply("Conv3D", {x, weights({2, 3, 2, 1, channels})},
              {{"strides", Ints(5, 1)}, {"dilations", Ints{1, 2, 1, 3, 1}}, {"padding", "SAME"}});
    expect_steps(1, apply("AddV2", {deep, x}), some({2, 4, 5, 6, channels}));
  }
}

TEST_F(Fused, UnrolledPassesDrawFromAStreamInTheirOrderEvenIfOnlyTheLastIsUsed) {
  const auto number = [&](int32_t value) { return b.constant(ints({}, {value})); };
  const Names exits = add_loop(
      b, "loop", {number(0), x}, {number(3), number(1), b.constant(ints({5}))},
      [&](const Names& v) { return apply("Less", {v[0], v[2]}); },
      [&](const Names& v) -> Names {
        const std::string shape = apply("Identity", {v[4], "^" + v[0]});
        return {apply("AddV2", {v[0], v[3]}),
                apply("RandomUniform", {shape}, {{"dtype", DType::kFloat32}, {"seed", 3}})};
      });
  const Session::Feeds feeds{{x, some({5})}};
  EXPECT_TRUE(identical(Session(b.build(), {.device = "cuda"}).run({exits[1]}, feeds)[0],
                        Session(b.build()).run({exits[1]}, feeds)[0]));
}

TEST_F(Fused, RandomGraphsAgreeWithTheCpu) {
  add_probe_op();
  for (unsigned seed = 0; seed < 12; ++seed) {
    random.seed(seed);
    const int64_t size = between(1, 12);
    const auto [graph, fetches] = random_graph(random, size, false);
    const Session::Feeds feeds{{"x", some({size, size})}};
    const auto got = Session(graph, {.device = "cuda"}).run(fetches, feeds);
    const auto want = Session(graph).run(fetches, feeds);
    for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(near(got[i], want[i], 1e-4)) << seed;
  }
}

}  // namespace
}  // namespace treadle::test
