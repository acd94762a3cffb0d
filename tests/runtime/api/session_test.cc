#include <cfenv>
#include <limits>
#include <nlohmann/json.hpp>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// y = -(x + x), with x of shape [?, 2].
GraphBuilder small_graph() {
  GraphBuilder builder;
  builder.placeholder("x", DType::kFloat32, {-1, 2});
  builder.add("twice", "AddV2", {"x", "x"});
  builder.add("y", "Neg", {"twice"});
  return builder;
}

TEST(Session, FetchesAnyTensorInTheOrderAsked) {
  const Tensor x = floats({1, 2}, {1, 2});
  const auto out = Session(small_graph().build()).run({"y:0", "x", "twice", "y"}, {{"x", x}});
  EXPECT_TRUE(identical(out[0], floats({1, 2}, {-2, -4})));
  EXPECT_TRUE(identical(out[1], x));
  EXPECT_TRUE(identical(out[2], floats({1, 2}, {2, 4})));
  EXPECT_TRUE(identical(out[3], out[0]));
  EXPECT_NE(out[1].data(), x.data());
  EXPECT_NE(out[3].data(), out[0].data());
}

TEST(Session, WritesIntoMemoryThatTheHostGives) {
  const auto call = Session(small_graph().build()).prepare({"y", "x"}, {"x"});
  const std::array inputs = {floats({1, 2}, {1, 2})};
  std::array<Tensor, 2> outputs;
  call.run_into(inputs, [&](int output, DType dtype, const Shape& shape) {
    return (outputs.at(output) = Tensor::zeros(dtype, shape)).data();
  });
  EXPECT_TRUE(identical(outputs[0], floats({1, 2}, {-2, -4})));
  EXPECT_TRUE(identical(outputs[1], inputs[0]));

  const auto refuse = [](int, DType, const Shape&) -> void* { throw std::length_error("full"); };
  EXPECT_THROW(call.run_into(inputs, refuse), std::length_error);
  EXPECT_THROW(call.run_into({}, refuse), Error);
}

TEST(Session, TakesNullFromTheHostForLackOfMemoryUnlessTheOutputIsEmpty) {
  const auto call = Session(small_graph().build()).prepare({"y"}, {"x"});
  const auto null = [](int, DType, const Shape&) -> void* { return nullptr; };
  EXPECT_THROW(call.run_into(std::array{floats({1, 2}, {1, 2})}, null), std::bad_alloc);
  EXPECT_NO_THROW(call.run_into(std::array{Tensor::zeros(DType::kFloat32, {0, 2})}, null));
}

TEST(Session, AsksWhetherToStopUnlessTheRunIsKnownToBeShort) {
  const Session session(small_graph().build());
  const RunOptions stopping{.should_stop = [] { return true; }};
  for (const int64_t rows : {1, 1'000'000}) {
    const Session::Feeds feeds = {{"x", Tensor::zeros(DType::kFloat32, {rows, 2})}};
    EXPECT_THROW(session.run({"y"}, feeds, stopping), Stopped) << "before planning";
    session.run({"y"}, feeds);
    if (rows == 1) {
      EXPECT_NO_THROW(session.run({"y"}, feeds, stopping));
    } else {
      EXPECT_THROW(session.run({"y"}, feeds, stopping), Stopped);
    }
  }
}

TEST(Session, NeedsNothingAboveAFedTensor) {
  GraphBuilder builder = small_graph();
  builder.add("decoded", "DecodeJpeg", {"x"});
  builder.add("z", "Neg", {"decoded"}, {{"T", DType::kFloat32}});
  const Session session(builder.build());
  EXPECT_TRUE(identical(session.run({"z"}, {{"decoded", floats({}, {3})}})[0], floats({}, {-3})));
  EXPECT_EQ(describe_tensor(session.graph(), "decoded").dtype, DType::kFloat32);
}

TEST(Session, NamesTheNodeAndTheCauseOfEachFault) {
  const Session session(small_graph().build());
  const Tensor x = floats({1, 2}, {1, 2});
  const auto error = [&](const std::string& fetch, const Session::Feeds& feeds) {
    return error_of([&] { session.run({fetch}, feeds); });
  };
  EXPECT_THAT(error("twise", {{"x", x}}), AllOf(HasSubstr("'twise'"), HasSubstr("'twice'")));
  EXPECT_THAT(error("y:1", {{"x", x}}), HasSubstr("'y' (Neg) has no output 1"));
  EXPECT_THAT(error("y", {}), HasSubstr("'x' (Placeholder): it must be fed"));
  EXPECT_THAT(error("y", {{"x", x}, {"x:0", x}}), HasSubstr("fed twice"));
  EXPECT_THAT(error("y", {{"x", floats({2}, {1, 2})}}),
              HasSubstr("[2], but the graph declares [?,2]"));
  EXPECT_THAT(error("y", {{"x", ints({1, 2}, {1, 2})}}), HasSubstr("int32"));
  EXPECT_TRUE(identical(session.run({"y"}, {{"x", x}})[0], floats({1, 2}, {-2, -4})));
}

TEST(Session, ListsEveryObstacleAtOnce) {
  GraphBuilder builder = small_graph();
  builder.add("a", "Fancy", {"x"});
  builder.add("b", "ReadFile", {"x"});
  builder.add("c", "AddV2", {"a", "b"}, {{"mystery", 1.0F}, {"_note", 1.0F}});
  const Graph graph = builder.build();
  EXPECT_THAT(error_of([&] { Session(graph).prepare({"c"}, {"x"}); }),
              AllOf(HasSubstr("Fancy"), HasSubstr("may not read"), HasSubstr("'mystery'")));
  EXPECT_EQ(inspect(graph, {"c"}).obstacles.size(), 3);
  EXPECT_TRUE(inspect(graph, {"y"}).obstacles.empty());
  EXPECT_THAT(outputs_of(graph), ElementsAre("y", "c"));
}

TEST(Inspection, FindsFaultsOfTypeAndShapeThatNoOpenSizeCouldMend) {
  GraphBuilder builder = small_graph();
  builder.add("flags", "Relu", {builder.add("", "Cast", {"x"}, {{"DstT", DType::kBool}})});
  builder.add("needs_six_rows", "Reshape", {"x", builder.constant(ints({12}))});
  builder.add("sized", "Reshape", {"x", builder.placeholder("shape", DType::kInt32, {1})});
  const Graph graph = builder.build();
  EXPECT_THAT(inspect(graph, {"flags"}).obstacles,
              ElementsAre(testing::Field(&Obstacle::cause,
                                         AllOf(HasSubstr("'flags'"), HasSubstr("bool")))));
  EXPECT_TRUE(inspect(graph, {"needs_six_rows", "sized"}).obstacles.empty());
  EXPECT_TRUE(inspect(graph, {"sized"}).obstacles.empty());
}

TEST(Inspection, ReportsAFaultInComputingAShapeForAnInputOfOpenSize) {
  GraphBuilder builder = small_graph();
  builder.add("sizes", "GatherV2",
              {builder.constant(ints({2}, {-1, 1})), builder.constant(ints({2}, {0, 7})),
               builder.constant(ints({}, {0}))});
  builder.add("column", "Reshape", {"x", "sizes"});
  EXPECT_THAT(inspect(builder.build(), {"column"}).obstacles,
              ElementsAre(testing::Field(&Obstacle::cause, HasSubstr("'sizes'"))));
}

TEST(Session, StillRunsAFedNodeThatAControlEdgeNeeds) {
  GraphBuilder builder;
  builder.add("checked", "CheckNumerics", {builder.placeholder("x", DType::kFloat32)});
  builder.add("y", "Neg", {"checked", "^checked", "^x"});
  const Session::Feeds feeds = {{"checked", floats({}, {1})},
                                {"x", floats({}, {std::numeric_limits<float>::infinity()})}};
  EXPECT_THAT(error_of([&] { Session(builder.build()).run({"y"}, feeds); }),
              HasSubstr("'checked'"));
}

TEST(Session, ReadsPastIdentitiesButHeedsWhatIsFedAwaitedOrOddInThem) {
  GraphBuilder builder;
  std::string last = builder.placeholder("x", DType::kInt32);
  for (int i = 0; i < 20; ++i) last = builder.add("i" + std::to_string(i), "Identity", {last});
  builder.add("y", "Neg", {last});
  builder.add("odd", "Identity", {"x"}, {{"shift", int64_t{1}}});
  builder.add("after_odd", "Neg", {"odd"});
  builder.add("waiting", "Identity", {"x", "^" + builder.placeholder("unfed", DType::kInt32)});
  builder.add("after_waiting", "Neg", {"waiting"});
  builder.add("round", "Identity", {"round"});
  builder.add("after_round", "Neg", {"round"});
  const Session session(builder.build());
  const auto run = [&](const char* fetch) { return session.run({fetch}, {{"x", number(3)}})[0]; };
  EXPECT_TRUE(identical(run("y"), number(-3)));
  EXPECT_TRUE(identical(session.run({"y"}, {{"x", number(3)}, {"i17", number(5)}})[0], number(-5)));
  EXPECT_THAT(error_of([&] { run("after_odd"); }), HasSubstr("'shift' is unknown"));
  EXPECT_THAT(error_of([&] { run("after_waiting"); }), HasSubstr("'unfed'"));
  EXPECT_THAT(error_of([&] { run("after_round"); }), HasSubstr("cycle"));
}

TEST(Session, RefusesACycle) {
  GraphBuilder builder;
  builder.add("a", "Neg", {"b"});
  builder.add("b", "Neg", {"a"});
  EXPECT_THAT(error_of([&] { Session(builder.build()).run({"a"}); }), HasSubstr("cycle"));
}

TEST(PreparedCall, WritesAFittingOutputInPlaceAndReplacesAnyOther) {
  const auto call = Session(small_graph().build()).prepare({"y"}, {"x"});
  std::array<float, 2> memory{};
  std::array outputs = {Tensor::view(DType::kFloat32, {1, 2}, memory.data())};
  call(std::array{floats({1, 2}, {1, 2})}, outputs);
  EXPECT_THAT(memory, ElementsAre(-2, -4));
  call(std::array{floats({2, 2}, {5, 6, 7, 8})}, outputs);
  EXPECT_THAT(memory, ElementsAre(-2, -4));
  EXPECT_TRUE(identical(outputs[0], floats({2, 2}, {-10, -12, -14, -16})));
  EXPECT_THAT(error_of([&] { call({}, outputs); }), HasSubstr("takes 1 inputs"));
}

TEST(PreparedCall, LeavesAloneAnOutputThatWasMovedAway) {
  const auto call = Session(small_graph().build()).prepare({"y"}, {"x"});
  std::array<Tensor, 1> outputs;
  std::vector<Tensor> kept(1);
  call(std::array{floats({1, 2}, {1, 2})}, outputs);
  kept[0] = std::move(outputs[0]);
  call(std::array{floats({1, 2}, {3, 4})}, outputs);
  kept.push_back(std::move(outputs[0]));
  call(std::array{floats({1, 2}, {5, 6})}, outputs);
  EXPECT_TRUE(identical(kept[0], floats({1, 2}, {-2, -4})));
  EXPECT_TRUE(identical(kept[1], floats({1, 2}, {-6, -8})));
}

TEST(PreparedCall, MayWriteAnOutputOverAnInput) {
  const auto call = Session(small_graph().build()).prepare({"y", "x"}, {"x"});
  const Tensor state = floats({1, 2}, {1, 2});
  std::array outputs = {state, Tensor()};
  call(std::array{state}, outputs);
  EXPECT_TRUE(identical(state, floats({1, 2}, {-2, -4})));
  EXPECT_TRUE(identical(outputs[1], floats({1, 2}, {1, 2})));

  outputs = {state, state};
  call(std::array{state}, outputs);
  EXPECT_TRUE(identical(outputs[0], floats({1, 2}, {4, 8})));
  EXPECT_TRUE(identical(outputs[1], floats({1, 2}, {-2, -4})));
}

TEST(Session, FlushesDenormalsAndRestoresTheCallersMode) {
  const volatile float tiny = std::numeric_limits<float>::denorm_min();
  GraphBuilder builder;
  builder.add(
      "y", "AddV2",
      {builder.placeholder("a", DType::kFloat32), builder.placeholder("b", DType::kFloat32)});
  const Session::Feeds feeds = {{"a", floats({2}, {tiny, 1})}, {"b", floats({2}, {tiny, 1e-10F})}};
  std::fesetround(FE_UPWARD);
  const Tensor y = Session(builder.build()).run({"y"}, feeds)[0];
  const volatile float one = 1;
  const float rounded = one + 1e-10F;
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(identical(y, floats({2}, {0, 1})));
  EXPECT_GT(rounded, 1);
  EXPECT_GT(tiny + tiny, 0);
}

TEST(Session, RefusesToFetchAResource) {
  GraphBuilder builder;
  builder.constant(Tensor::scalar(1), "size");
  builder.add("array", "TensorArrayV3", {"size"}, {{"dtype", DType::kFloat32}});
  EXPECT_EQ(error_of([&] { Session(builder.build()).run({"array"}, {}); }),
            "fetch 'array': a resource cannot be fetched");
}

TEST(Trace, NamesEachStepItsThreadAndWhatIsFusedIntoIt) {
  GraphBuilder builder = small_graph();
  builder.add("odd \"name\"\n\xff", "Abs", {"y"});
  Trace trace;
  Session(builder.build())
      .run({"odd \"name\"\n\xff"}, {{"x", floats({1, 2}, {1, 2})}}, {.trace = &trace});
  const nlohmann::json event = nlohmann::json::parse(trace.to_json())["traceEvents"].back();
  EXPECT_EQ(trace.events.size(), 1);
  EXPECT_EQ(event["ph"], "X");
  EXPECT_EQ(event["cat"], "node");
  EXPECT_EQ(event["name"], "odd \"name\"\n\uFFFD");
  EXPECT_EQ(event["tid"], gettid());
  EXPECT_EQ(event["args"]["op"], "Abs");
  EXPECT_EQ(event["args"]["fused"], nlohmann::json({"twice", "y"}));
}

}  // namespace
}  // namespace treadle::test
