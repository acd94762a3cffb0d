#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/kernels/cpu/conv_reference.h"
#include "tests/support/ops.h"
#include "tests/support/probe.h"

namespace treadle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using enum ConvProblem::Role;

// Of any kind, with few enough terms for the reference.
ConvProblem random_problem(std::mt19937& random) {
  const auto one_of = [&](std::initializer_list<int64_t> choices) {
    return choices.begin()[random_int(random, 0, std::ssize(choices) - 1)];
  };
  while (true) {
    ConvProblem problem{.batch = one_of({1, 1, 2, 5}),
                        .group_inputs = one_of({1, 1, 2, 3, 8, 17, 50}),
                        .group_outputs = one_of({1, 1, 2, 3, 8, 16, 21, 70}),
                        .groups = one_of({1, 1, 1, 2, 3, 8, 19, 53})};
    problem.axes.resize(one_of({2, 2, 3}));
    if (one_of({0, 0, 0, 1}) == 1) problem.group_inputs = problem.group_outputs = 1;
    problem.depthwise =
        problem.axes.size() == 2 && problem.group_inputs == 1 && one_of({0, 1}) == 1;
    problem.padding = std::array{
        "SAME", "VALID", "EXPLICIT"}[random_int(random, 0, problem.axes.size() == 2 ? 2 : 1)];
    bool fits = true;
    for (ConvAxis& axis : problem.axes) {
      axis = {random_int(random, 1, one_of({1, 5, 12, 60})), one_of({1, 1, 2, 3, 3, 4, 9}),
              one_of({1, 1, 1, 2, 2, 3, 4}), one_of({1, 1, 1, 2, 3})};
      if (problem.padding == "EXPLICIT") {
        axis.before = random_int(random, 0, 4);
        axis.after = random_int(random, 0, 4);
      }
      fits = fits && (problem.padding == "SAME" ||
                      axis.before + axis.input + axis.after > (axis.taps - 1) * axis.dilation);
    }
    if (!fits) continue;
    const Shape output = problem.shape(kOutput);
    if (output.elements() / output.back() * problem.shape(kFilter).elements() < 60'000 &&
        problem.shape(kInput).elements() < 10'000) {
      return problem;
    }
  }
}

void expect_reference(const ConvProblem& problem, const ConvProblem::Tensors& tensors) {
  for (const auto role : kConvRoles) {
    const Tensor want = problem.reference(role, tensors);
    EXPECT_TRUE(near(problem.run(role, tensors), want)) << problem.op(role) << " of " << problem;
  }
}

// Adds the node "conv", with constant inputs.
void add_conv(GraphBuilder& builder, const ConvProblem& problem, ConvProblem::Role role,
              const ConvProblem::Tensors& tensors) {
  std::vector<std::string> inputs;
  for (const Tensor& input : problem.inputs(role, tensors)) {
    inputs.push_back(builder.constant(input));
  }
  builder.add("conv", problem.op(role), inputs, problem.attributes());
}

TEST(Conv, AllDirectionsMatchTheReference) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const ConvProblem problem = random_problem(random);
    expect_reference(problem, problem.random_tensors(random));
  }
}

TEST(Conv, LayersOfManyPiecesMatchTheReference) {
  std::mt19937 random(2);
  for (const ConvProblem& problem : std::vector<ConvProblem>{
           {2, {{5, 3}, {6, 3}, {9, 3}}, 8, 16},   // several regions
           {1, {{9, 3, 2}, {9, 3, 2}}, 70, 100},   // a piece for each panel
           {1, {{7, 3, 2}, {40, 3, 2}}, 30, 330},  // more panels than are packed at once
           {3, {{3}, {4}, {120, 125}}, 1, 8},      // a long filter, all edges
           {1, {{1}, {9000, 5}}, 2, 16},           // one long line
           {1, {{70, 3}, {70, 3}}, 1, 1, 40},      // depthwise
           {6, {{7, 7}, {6, 6}, {90}}, 1, 2, 8, "VALID"}}) {
    expect_reference(problem, problem.random_tensors(random));
  }
}

// Their filter gradients have rows that share an address register.
TEST(Conv, LayersOfOneVectorMatchTheReference) {
  std::mt19937 random(1);
  for (const ConvProblem& problem :
       std::vector<ConvProblem>{{2, {{9, 3}, {20, 5}}, 1, 16},
                                {1, {{5, 3}, {6, 3}, {7, 3}}, 1, 16},
                                {2, {{11, 5, 2}, {13, 7, 2}}, 3, 13}}) {
    const ConvProblem::Tensors tensors = problem.random_tensors(random);
    for (const auto role : kConvRoles) {
      EXPECT_TRUE(near(problem.run(role, tensors), problem.reference(role, tensors))) << problem;
    }
  }
}

TEST(Conv, MatrixProductsMatchTheReference) {
  std::mt19937 random(3);
  for (const ConvProblem& problem : std::vector<ConvProblem>{
           {2, {{3}, {4}}, 7, 9},
           {5, {{9}, {8}}, 3, 2},
           {3, {{2, 2}, {3, 3}, {4, 4}}, 3, 5, 1, "VALID"},
           {2, {{3}, {8, 2, 2}}, 3, 5, 1, "VALID"},
           {2, {{6, 3, 3}, {4, 4}}, 3, 5, 1, "VALID"},
           {2, {{4, 2, 2}, {4, 2, 2}}, 3, 5, 1, "VALID"}}) {  // tiles, but not in runs
    expect_reference(problem, problem.random_tensors(random));
  }
}

TEST(Conv, WideLayersOnPatchesMatchTheReference) {
  std::mt19937 random(3);
  for (const ConvProblem& problem : std::vector<ConvProblem>{
           {2, {{17, 8, 8}, {24, 8, 8}}, 3, 192, 1, "VALID"},  // a last row that no patch has
           {2, {{5, 1, 2}, {4, 1, 2}}, 192, 200},              // gaps between them
           {1, {{4, 2, 2}, {5, 2, 3}, {7, 2, 4, 2}}, 24, 192, 1, "VALID"},
           {1, {{5, 2, 2}, {4, 2, 2}}, 48, 192}}) {  // the last ones reach into the padding
    expect_reference(problem, problem.random_tensors(random));
  }
}

TEST(Conv, GradientsAreAdjointToTheConvolution) {
  std::mt19937 random(4);
  for (int round = 0; round < 50; ++round) {
    const ConvProblem problem = random_problem(random);
    const auto tensors = problem.random_tensors(random);
    const double want = dot(problem.run(kOutput, tensors), tensors[kOutput]);
    for (const auto role : {kInput, kFilter}) {
      EXPECT_NEAR(dot(problem.run(role, tensors), tensors[role]), want, 1e-3) << problem;
    }
  }
}

TEST(Conv, NanAndInfinityReachOnlyTheirOwnSums) {
  std::mt19937 random(5);
  for (int round = 0; round < 80; ++round) {
    const ConvProblem problem = random_problem(random);
    auto tensors = problem.random_tensors(random);
    for (Tensor& tensor : tensors) {
      for (const float value : {std::numeric_limits<float>::infinity(), std::nanf(""), -0.0F}) {
        if (random_int(random, 0, 1) == 0) continue;
        tensor.values<float>()[random_int(random, 0, tensor.elements() - 1)] = value;
      }
    }
    expect_reference(problem, tensors);
  }
}

// Few channels are folded, and the last pixel of a line may then have fewer positions.
TEST(Conv, ANanAtTheEndOfALineReachesOnlyItsOwnSums) {
  std::mt19937 random(7);
  for (int64_t width = 4; width < 20; ++width) {
    for (const int64_t taps : {2, 3, 4}) {
      for (const int64_t outputs : {1, 2, 4, 8}) {
        const ConvProblem problem{1, {{1, 1}, {width, taps}}, 1, outputs, 1, "VALID"};
        auto tensors = problem.random_tensors(random);
        tensors[kInput].values<float>().back() = std::nanf("");
        expect_reference(problem, tensors);
      }
    }
  }
}

TEST(Conv, AZeroWeightStillPassesNanOn) {
  const float nan = std::nanf("");
  EXPECT_TRUE(
      near(run_op("Conv2D",
                  {floats({1, 1, 6, 1}, {1, 2, nan, 4, 5, 6}), floats({1, 2, 1, 1}, {-0.0F, 1})},
                  {{"strides", Ints{1, 1, 1, 1}}, {"padding", "VALID"}}),
           floats({1, 1, 5, 1}, {2, nan, nan, 5, 6})));
}

TEST(Conv, AnEpilogueFusesAndChangesNoBit) {
  std::mt19937 random(6);
  for (int round = 0; round < 60; ++round) {
    const ConvProblem problem = random_problem(random);
    const auto role = round % 2 == 0 ? kOutput : kInput;
    const Shape shape = problem.shape(role);
    GraphBuilder builder;
    const auto operand = [&](const Shape& sizes) {
      return builder.constant(random_tensor(random, DType::kFloat32, sizes));
    };
    add_conv(builder, problem, role, problem.random_tensors(random));
    builder.add("scaled", "Mul", {"conv", operand({shape.back()})});
    builder.add("shifted", "BiasAdd", {"scaled", operand({shape.back()})});
    builder.add("joined", "AddV2", {"shifted", operand(shape)});
    builder.add("y", "Relu6", {"joined"});
    const Session session(builder.build());
    Trace trace;
    const Tensor fused = session.run({"y"}, {}, {.trace = &trace})[0];
    EXPECT_TRUE(identical(fused, session.run({"y", "conv"})[0])) << problem;
    if (problem.groups > 1) {
      EXPECT_EQ(std::ranges::count(trace.events, Trace::Event::Kind::kNode, &Trace::Event::kind), 1)
          << problem;
    }
  }
}

TEST(Conv, HelpersTakePiecesOfEachDirectionAndChangeNoBit) {
  std::mt19937 random(7);
  // Term by term, by Winograd's algorithm and by Fourier transform.
  const std::array<ConvProblem, 3> problems{{{1, {{24, 3, 2}, {24, 3, 2}, {24, 3, 2}}, 32, 32},
                                             {1, {{16, 3}, {16, 3}, {16, 3}}, 32, 32},
                                             {20, {{42}, {240, 125}}, 1, 8}}};
  for (size_t i = 0; i < problems.size() * kConvRoles.size(); ++i) {
    const ConvProblem& problem = problems[i / kConvRoles.size()];
    const auto role = kConvRoles[i % kConvRoles.size()];
    const auto tensors = problem.random_tensors(random);
    GraphBuilder builder;
    add_conv(builder, problem, role, tensors);
    const Session session(builder.build());
    const ScopedNumThreads serial(1);
    const Tensor want = session.run({"conv"})[0];

    // On a busy machine a run may be over before a helper wakes.
    const ScopedNumThreads shared(3);
    Trace trace;
    const auto helped = [&] {
      return std::ranges::count(trace.events, Trace::Event::Kind::kPiece, &Trace::Event::kind) > 0;
    };
    for (int attempt = 0; attempt < 2000 && !helped(); ++attempt) {
      ASSERT_TRUE(identical(session.run({"conv"}, {}, {.trace = &trace})[0], want));
    }
    EXPECT_TRUE(helped()) << problem.op(role);
  }
}

TEST(Conv, OneImageHasPiecesFor64ThreadsAndTheSameBitsOnThem) {
  std::mt19937 random(11);
  for (const ConvProblem& problem :
       std::vector<ConvProblem>{{1, {{24, 3, 2}, {24, 3, 2}, {24, 3, 2}}, 32, 128},  // term by term
                                {1, {{32, 3}, {32, 3}, {32, 3}}, 32, 32},            // Winograd's
                                {1, {{112, 3}, {112, 3}}, 32, 32},
                                {1, {{64, 3}, {64, 3}, {64, 3}}, 1, 16},
                                {1, {{600}, {2000, 125}}, 1, 8}}) {  // by Fourier transform
    const auto tensors = problem.random_tensors(random);
    for (const auto role : kConvRoles) {
      GraphBuilder builder;
      add_conv(builder, problem, role, tensors);
      const Graph graph = builder.build();
      const ScopedNumThreads serial(1);
      const Tensor want = Session(graph).run({"conv"})[0];
      for (const int threads : {5, 64}) {
        const Probing probing(threads);
        Trace trace;
        EXPECT_TRUE(identical(SharingSession(graph).run({"conv"}, {}, {.trace = &trace})[0], want));
        EXPECT_GE(std::ranges::max(trace.events, {}, &Trace::Event::pieces).pieces, 64)
            << problem.op(role) << " of " << problem;
      }
    }
  }
}

TEST(Conv, ChannelsFirstIsTheSameConvolution) {
  std::mt19937 random(8);
  const ConvProblem problem{2, {{6, 3, 2, 1, 1, 0}, {7, 2, 1, 2, 0, 3}}, 3, 2, 2, "EXPLICIT"};
  const Attrs attributes = {{"strides", Ints{1, 1, 2, 1}},
                            {"dilations", Ints{1, 1, 1, 2}},
                            {"padding", "EXPLICIT"},
                            {"explicit_paddings", Ints{0, 0, 0, 0, 1, 0, 0, 3}},
                            {"data_format", "NCHW"}};
  const auto moved = [](ConvProblem::Role role, const Tensor& tensor) {
    return role == kFilter ? tensor : run_op("Transpose", {tensor, ints({0, 3, 1, 2})});
  };
  const auto last = problem.random_tensors(random);
  ConvProblem::Tensors first;
  for (const auto role : kConvRoles) first[role] = moved(role, last[role]);
  for (const auto role : kConvRoles) {
    EXPECT_TRUE(identical(run_op(problem.op(role), problem.inputs(role, first), attributes),
                          moved(role, problem.run(role, last))));
  }
}

TEST(Conv, AnEmptyBatchOrOutputGivesZeroGradients) {
  std::mt19937 random(9);
  for (const ConvProblem& problem : {ConvProblem{0, {{4, 3}, {4, 3}}, 2, 3},
                                     ConvProblem{2, {{2, 3}, {4, 3}}, 2, 3, 1, "VALID"}}) {
    expect_reference(problem, problem.random_tensors(random));
  }
}

TEST(Conv, HugeStridesAndDilationsCostNothing) {
  std::mt19937 random(10);
  const int64_t huge = std::numeric_limits<int32_t>::max();
  for (const ConvProblem& problem : {ConvProblem{2, {{5, 3, 1, huge}, {6, 3, 1, huge}}, 2, 3},
                                     ConvProblem{2, {{5, 3, huge}, {6, 3, huge}}, 2, 3}}) {
    expect_reference(problem, problem.random_tensors(random));
  }
}

// As TensorFlow documents and its oneDNN kernel gives. Its plain 3-D kernel shifts these windows.
TEST(Conv, StartsAtTheFirstElementWhereSameWindowsStopShortOfTheEnd) {
  const Tensor x = floats({1, 6, 1, 1, 1}, {0, 1, 2, 3, 4, 5});
  const Attrs attributes = {{"strides", Ints{1, 3, 1, 1, 1}}, {"padding", "SAME"}};
  EXPECT_TRUE(near(run_op("Conv3D", {x, floats({1, 1, 1, 1, 1}, {1})}, attributes),
                   floats({1, 2, 1, 1, 1}, {0, 3})));
}

TEST(Conv, InputSizesMayBeHeightAndWidthAlone) {
  std::mt19937 random(11);
  const ConvProblem problem{2, {{5, 3, 2}, {6, 2, 2}}, 3, 4};
  const auto tensors = problem.random_tensors(random);
  EXPECT_TRUE(near(run_op("Conv2DBackpropInput", {ints({5, 6}), tensors[kFilter], tensors[kOutput]},
                          problem.attributes()),
                   problem.reference(kInput, tensors)));
}

Tensor zeros(const Shape& shape) { return Tensor::zeros(DType::kFloat32, shape); }

TEST(Conv, ShapesThatDoNotFitAreBothNamed) {
  const Attrs flat = {{"strides", Ints{1, 1, 1, 1}}, {"padding", "VALID"}};
  const Attrs volume = {{"strides", Ints{1, 1, 1, 1, 1}}, {"padding", "VALID"}};
  const Tensor x = zeros({1, 5, 5, 6});
  const auto names = [](const char* a, const char* b) { return AllOf(HasSubstr(a), HasSubstr(b)); };
  EXPECT_THAT(error_of("Conv2D", {x, zeros({2, 2, 4, 3})}, flat), names("[1,5,5,6]", "[2,2,4,3]"));
  EXPECT_THAT(error_of("Conv2D", {x, zeros({2, 2, 3, 5})}, flat), names("2 groups", "[2,2,3,5]"));
  EXPECT_THAT(error_of("Conv2D", {x, zeros({9, 1, 6, 3})}, flat), names("[1,5,5,6]", "[9,1]"));
  EXPECT_THAT(error_of("Conv3D", {x, zeros({1, 1, 1, 6, 3})}, volume), HasSubstr("rank 5"));
  EXPECT_THAT(error_of("DepthwiseConv2dNative", {x, zeros({2, 2, 3, 1})}, flat),
              names("[1,5,5,6]", "[2,2,3,1]"));
  EXPECT_THAT(error_of("Conv2DBackpropFilter", {x, ints({2, 2, 6, 3}), zeros({1, 5, 5, 3})}, flat),
              names("[1,5,5,3]", "[1,4,4,3]"));
  EXPECT_THAT(error_of("DepthwiseConv2dNativeBackpropFilter", {x, ints({2, 2, 6}), x}, flat),
              names("rank 4", "[2,2,6]"));
  EXPECT_THAT(error_of("DepthwiseConv2dNativeBackpropInput",
                       {ints({2, 5, 5, 6}), zeros({1, 1, 6, 1}), x}, flat),
              names("[1,5,5,6]", "[2,5,5,6]"));
  const Tensor cube = zeros({1, 3, 3, 3, 2});
  EXPECT_THAT(error_of("Conv3DBackpropInputV2", {ints({3, 3, 3, 2}), cube, cube}, volume),
              names("input_sizes", "[3,3,3,2]"));
  EXPECT_THAT(error_of("Conv3DBackpropFilterV2", {cube, ints({0, 1, 1, 2, 2}), cube}, volume),
              HasSubstr("[0,1,1]"));
}

TEST(Conv, AbsurdSizesAreRefusedBeforeTheyArePlanned) {
  const int32_t huge = 2'000'000'000;
  const Tensor one = zeros({1, 1, 1, 1});
  EXPECT_THAT(error_of("Conv2DBackpropFilter", {one, ints({huge, 3, 1, 1}), one},
                       {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}}),
              HasSubstr("too large"));
  EXPECT_THAT(error_of("Conv2DBackpropInput", {ints({1, huge, 1, 1}), one, one},
                       {{"strides", Ints{1, huge, 1, 1}}, {"padding", "SAME"}}),
              HasSubstr("strides"));
  constexpr int32_t kLong = 200'000;
  EXPECT_THAT(
      error_of("Conv2DBackpropInput", {ints({1, kLong, 1, 1}), zeros({kLong + 1, 1, 1, 1}), one},
               {{"strides", Ints{1, kLong, 1, 1}}, {"padding", "SAME"}}),
      HasSubstr("200001 taps"));
}

TEST(Conv, AttributesThatMakeNoWindowAreErrors) {
  const auto error = [](const Attrs& attributes) {
    return error_of("Conv2D", {zeros({1, 5, 5, 2}), zeros({2, 2, 2, 3})}, attributes);
  };
  const Ints ones{1, 1, 1, 1};
  EXPECT_THAT(error({{"strides", Ints{1, 0, 1, 1}}, {"padding", "SAME"}}), HasSubstr("[1,0,1,1]"));
  EXPECT_THAT(error({{"strides", Ints{2, 1, 1, 1}}, {"padding", "SAME"}}), HasSubstr("batch"));
  EXPECT_THAT(error({{"strides", ones}, {"dilations", Ints{1, 1}}, {"padding", "SAME"}}),
              HasSubstr("4 entries"));
  EXPECT_THAT(error({{"strides", ones}, {"padding", "EXPLICIT"}}), HasSubstr("8 entries"));
  EXPECT_THAT(error({{"strides", ones},
                     {"padding", "EXPLICIT"},
                     {"explicit_paddings", Ints{0, 0, -1, 0, 0, 0, 0, 0}}}),
              HasSubstr("-1"));
}

}  // namespace
}  // namespace treadle::test
