#include "kernels/ops/lowering/map.h"
#include "kernels/ops/table.h"
#include "runtime/compile/program.h"
#include "tests/support/probe.h"

namespace treadle::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// The steps of a run, each as "node+fused+fused".
std::vector<std::string> steps_of(const Session& session, const std::vector<std::string>& fetches,
                                  const Session::Feeds& feeds) {
  Trace trace;
  session.run(fetches, feeds, {.trace = &trace});
  std::vector<std::string> steps;
  for (const Trace::Event& event : trace.events) {
    steps.push_back(event.name);
    for (const std::string& fused : event.fused) steps.back() += "+" + fused;
  }
  return steps;
}

Tensor zeros(const Shape& shape) { return Tensor::zeros(DType::kFloat32, shape); }

TEST(Planner, NamesEachNodeOfAnAbsorbedStepOnce) {
  Program::Step step;
  step.label.node = 1;
  step.label.fused = {2};
  Program::Step absorbed;
  absorbed.label.node = 3;
  absorbed.label.fused = {1, 2, 4};
  step.inherit(absorbed);
  EXPECT_THAT(step.label.fused, ElementsAre(2, 3, 4));
}

TEST(Planner, FusesBatchNormAsAnEpilogueAndComputesItsScaleInEveryRun) {
  GraphBuilder builder;
  const std::string channels = builder.constant(floats({2}, {1, 2}));
  builder.add("dense", "MatMul",
              {builder.placeholder("x", DType::kFloat32), builder.constant(zeros({3, 2}))});
  builder.add("sum", "AddV2", {channels, channels});
  builder.add("rsqrt", "Rsqrt", {"sum"});
  builder.add("scale", "Mul", {"dense", "rsqrt"});
  builder.add("shift", "BiasAdd", {"scale", channels});
  builder.add("relu", "Relu", {"shift"});
  const Session session(builder.build());
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(steps_of(session, {"relu"}, {{"x", zeros({4, 3})}}),
                ElementsAre("rsqrt+sum", "dense+scale+shift+relu"));
  }
  EXPECT_THAT(steps_of(session, {"relu", "scale"}, {{"x", zeros({4, 3})}}),
              ElementsAre("rsqrt+sum", "dense+scale", "relu+shift"));
}

TEST(Planner, ResolvesShapeArithmeticAndTreatsReshapeAsAView) {
  GraphBuilder builder;
  builder.add("shape", "Shape", {builder.placeholder("x", DType::kFloat32)});
  builder.add("count", "Prod", {"shape", builder.constant(ints({0}))}, {{"keep_dims", true}});
  builder.add("y", "Neg", {builder.add("flat", "Reshape", {"x", "count"})});
  const Session session(builder.build());
  EXPECT_THAT(steps_of(session, {"y"}, {{"x", zeros({2, 3})}}), ElementsAre("y"));
  EXPECT_THAT(steps_of(session, {"y", "count"}, {{"x", zeros({2, 3})}}), ElementsAre("count", "y"));
}

TEST(Planner, KeepsAPlanForEachFedSize) {
  GraphBuilder builder;
  builder.placeholder("x", DType::kFloat32);
  builder.add("y", "Reshape", {"x", builder.placeholder("shape", DType::kInt32)});
  builder.add("z", "Reshape", {"x", builder.add("", "Neg", {builder.add("", "Neg", {"shape"})})});
  const Session session(builder.build());
  for (const int32_t rows : {1, 2, 3, 6, 2, 1}) {
    for (const Tensor& out :
         session.run({"y", "z"}, {{"x", zeros({6})}, {"shape", ints({rows, -1})}})) {
      EXPECT_EQ(out.shape(), Shape({rows, 6 / rows}));
    }
  }
}

TEST(Planner, RunsACheckBeforeWhatWaitsForItThroughViewsAndConstants) {
  GraphBuilder builder;
  builder.add("check", "Assert",
              {builder.placeholder("ok", DType::kBool), builder.constant(ints({41, 42}))});
  builder.add("one", "Const", {"^check"}, {{"value", floats({}, {1})}});
  builder.add("y", "Rank", {builder.add("", "Identity", {"one"})});
  const Session session(builder.build());
  EXPECT_TRUE(identical(session.run({"y"}, {{"ok", Tensor::scalar(true)}})[0], ints({}, {0})));
  EXPECT_THAT(error_of([&] { session.run({"y"}, {{"ok", Tensor::scalar(false)}}); }),
              AllOf(HasSubstr("'check' (Assert)"), HasSubstr("[41 42]")));
}

TEST(Planner, PlansWhatFollowsADataDependentShapeOnceItIsKnown) {
  GraphBuilder builder;
  builder.add("where", "Where", {builder.placeholder("mask", DType::kBool)});
  builder.add("y", "Square",
              {builder.add("", "Gather", {builder.constant(floats({3}, {2, 3, 4})), "where"})});
  const Session session(builder.build());
  const auto y = [&](std::initializer_list<bool> mask) {
    return session.run({"y"}, {{"mask", Tensor::of({3}, mask)}})[0];
  };
  EXPECT_TRUE(identical(y({true, false, true}), floats({2, 1}, {4, 16})));
  EXPECT_TRUE(identical(y({false, false, false}), floats({0, 1}, {})));
  EXPECT_TRUE(identical(y({false, true, true}), floats({2, 1}, {9, 16})));
}

TEST(Planner, PlansWhatFollowsAMaskOnceForEachCountThatItKeeps) {
  static int plans = 0;
  struct CountsPlans {
    void lower(Lowering& op) const {
      ++plans;
      op.output(op.input(0));
    }
  };
  op_table().add<CountsPlans>("_CountsPlans", "T -> T");
  GraphBuilder b;
  b.add("where", "Where", {b.placeholder("x", DType::kFloat32)});
  b.add("rows", "Squeeze", {"where"}, {{"squeeze_dims", Ints{1}}});
  b.add("kept", "GatherV2",
        {b.placeholder("table", DType::kFloat32), "rows", b.constant(number(0))},
        {{"Tparams", DType::kFloat32}, {"Tindices", DType::kInt64}});
  b.add("y", "_CountsPlans", {"kept"});
  const Session session(b.build());
  const auto y = [&](const Tensor& x, const Tensor& table) {
    return session.run({"y"}, {{"x", x}, {"table", table}})[0];
  };
  plans = 0;
  for (const Tensor& x : {floats({2}, {3, 4}), floats({3}, {3, 0, 4}), floats({4}, {0, 0, 3, 4})}) {
    EXPECT_TRUE(identical(y(x, x), floats({2}, {3, 4})));
  }
  EXPECT_EQ(plans, 1);
  EXPECT_THAT(error_of([&] { y(floats({2}, {0, 1}), zeros({1})); }),
              AllOf(HasSubstr("'kept'"), HasSubstr("out of range")));
}

TEST(Planner, AnOpThatCouldNeverBeLoweredIsAnErrorAndNoEndlessChainOfStages) {
  struct ResolvesItsOwnStep {
    void lower(Lowering& op) const { op.resolve(map(op, Elementwise::kNeg, {op.input(0)})); }
  };
  op_table().add<ResolvesItsOwnStep>("_ResolvesItsOwnStep", "T -> T");
  EXPECT_THAT(error_of("_ResolvesItsOwnStep", {ints({1})}), HasSubstr("itself computed"));
}

TEST(Planner, TakesLongChainsAndWideFans) {
  constexpr int kNodes = 50'000;
  const Probing probing(2);
  GraphBuilder builder;
  std::string last = builder.placeholder("x", DType::kInt32);
  std::vector<std::string> fan(kNodes);
  for (std::string& branch : fan) {
    last = builder.add("", "AddV2", {last, "x"});
    branch = builder.add("", "Neg", {"x"});
  }
  builder.add("fan", "AddN", fan);
  const auto out = SharingSession(builder.build()).run({last, "fan"}, {{"x", ints({1})}});
  EXPECT_TRUE(identical(out[0], ints({kNodes + 1})));
  EXPECT_TRUE(identical(out[1], ints({-kNodes})));
}

// Eight branches, each with a large tensor of its own that it sums up.
Graph wide_graph() {
  GraphBuilder builder;
  builder.placeholder("x", DType::kFloat32);
  const std::string axis = builder.constant(ints({0}));
  std::vector<std::string> sums(8);
  for (std::string& sum : sums) {
    sum = builder.add("", "Sum", {builder.add("", "Probe", {"x"}), axis});
  }
  builder.add("y", "AddN", sums);
  return builder.build();
}

TEST(MemoryLimit, ARunThatPassesItIsRetriedSeriallyAndElseRefused) {
  const Probing probing(4);
  constexpr size_t kMegabyte = 1 << 20;
  const Session::Feeds feeds = {{"x", zeros({kMegabyte / sizeof(float)})}};
  const Tensor want = floats({}, {2 * kMegabyte});
  EXPECT_TRUE(identical(
      SharingSession(wide_graph(), {.memory_limit = 2 * kMegabyte}).run({"y"}, feeds)[0], want));
  EXPECT_THAT(take_sightings(), testing::Each(testing::Field(&Sighting::thread, gettid())));

  const SharingSession tight(wide_graph(), {.memory_limit = kMegabyte / 2});
  EXPECT_THAT(
      error_of([&] { tight.run({"y"}, feeds); }),
      AllOf(HasSubstr("the run needs 10"), HasSubstr("limit of 524288"), HasSubstr("(Probe)")));
  EXPECT_TRUE(identical(tight.run({"y"}, {{"x", zeros({3})}})[0], floats({}, {24})));
}

TEST(MemoryLimit, ASmallBufferLeavesNoLargeGap) {
  GraphBuilder builder;
  const auto spread = [&](const std::string& value) {
    return builder.add("", "Tile", {value, builder.constant(ints({1024, 1}))});
  };
  const auto sum = [&](const std::string& value) {
    return builder.add("", "Sum", {value, builder.constant(ints({0}))}, {{"keep_dims", true}});
  };
  // As in a U-Net: two of 1 MB are joined, and a small one is made between them.
  const std::string wide = spread(builder.placeholder("x", DType::kFloat32));
  const std::string skip = builder.add("", "ReverseV2", {wide, builder.constant(ints({1}))});
  const std::string y = sum(builder.add(
      "", "ConcatV2", {skip, spread(sum(skip)), builder.constant(Tensor::scalar(int32_t{1}))},
      {{"N", int64_t{2}}}));
  Tensor x = zeros({1, 256});
  x.values<float>()[0] = 1;
  const Tensor got = Session(builder.build(), {.memory_limit = 4'400'000}).run({y}, {{"x", x}})[0];
  Tensor want = zeros({1, 512});
  want.values<float>()[255] = 1024;
  want.values<float>()[511] = 1024 * 1024;
  EXPECT_TRUE(identical(got, want));
}

TEST(MemoryLimit, CountsAllTheConstantsThatHaveToBeSpreadOut) {
  std::string text = "node { name: 'y' op: 'AddN' input: ['a', 'b', 'c'] }";
  for (const std::string name : {"a", "b", "c"}) {
    text += "node { name: '" + name + R"(' op: 'Const' attr { key: 'value' value { tensor {
        dtype: DT_FLOAT tensor_shape { dim { size: 100000 } } float_val: 1 } } } })";
  }
  const Session session(Graph::parse(std::as_bytes(std::span(text))), {.memory_limit = 1'000'000});
  EXPECT_THAT(error_of([&] { session.run({"y"}); }),
              AllOf(HasSubstr("'c' (Const)"), HasSubstr("1200000")));
}

TEST(MemoryLimit, CountsAPackedFilterThatIsManyTimesItsWeights) {
  GraphBuilder builder;
  const Tensor filter = zeros({40, 40, 40, 1, 1});
  builder.add("y", "Conv3D", {builder.placeholder("x", DType::kFloat32), builder.constant(filter)},
              {{"strides", Ints{1, 1, 1, 1, 1}}, {"padding", std::string("VALID")}});
  const Session session(builder.build(), {.memory_limit = 2 * filter.bytes()});
  EXPECT_THAT(error_of([&] { session.run({"y"}, {{"x", zeros({1, 40, 40, 44, 1})}}); }),
              HasSubstr("memory limit"));
}

Attrs pairs() {
  return {
      {"ksize", Ints{1, 1, 2, 1}}, {"strides", Ints{1, 1, 1, 1}}, {"padding", std::string("SAME")}};
}

TEST(MemoryLimit, IsJudgedBeforeKernelsMakeTheirTables) {
  GraphBuilder builder;
  builder.add("x", "Fill",
              {builder.constant(Tensor::of<int64_t>({4}, {1, 1, int64_t{1} << 44, 1})),
               builder.constant(floats({}, {1}))});
  builder.add("y", "AvgPool", {"x"}, pairs());
  EXPECT_THAT(error_of([&] { Session(builder.build()).run({"y"}); }),
              HasSubstr("over the memory limit"));
}

TEST(MemoryLimit, HoldsForWhatOpsDeriveFromShapes) {
  GraphBuilder builder;
  const auto ones = [&](std::initializer_list<int32_t> sizes) {
    return builder.add("", "Fill",
                       {builder.constant(ints(sizes)), builder.constant(floats({}, {1}))});
  };
  constexpr int32_t kLong = 1 << 30;
  builder.add("y", "AvgPoolGrad",
              {builder.constant(ints({1, 1, kLong, 1})), ones({1, 1, kLong, 1})}, pairs());
  EXPECT_THAT(error_of([&] { Session(builder.build()).run({"y"}); }),
              HasSubstr("1073741824 positions along a padded axis"));
}

TEST(MemoryLimit, ByDefaultRefusesWhatTheMachineCannotHold) {
  GraphBuilder builder;
  builder.add("huge", "Fill",
              {builder.constant(ints({1 << 24, 1 << 24})), builder.constant(floats({}, {1}))});
  EXPECT_THAT(error_of([&] { Session(builder.build()).run({"huge"}); }),
              AllOf(HasSubstr("memory limit"), HasSubstr("'huge'")));
}

}  // namespace
}  // namespace treadle::test
