#include "tests/device/simulation.h"
#include "tests/support/loops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

class Looping : public OnDevice {
 protected:
  std::string number(int32_t value) { return b.constant(ints({}, {value})); }

  // Passes `x` through `step` as often as `count` says. That is given x, the pass, and the 0 and
  // the 1 of its frame, which a loop within it needs as `numbers`.
  std::string repeat(const std::string& frame, const std::string& x, const std::string& count,
                     const std::function<std::string(const Names&)>& step, Names numbers = {}) {
    if (numbers.empty()) numbers = {number(0), number(1)};
    return add_loop(
        b, frame, {numbers[0], x}, {count, numbers[0], numbers[1]},
        [&](const Names& v) { return b.add("", "Less", {v[0], v[2]}); },
        [&](const Names& v) -> Names {
          return {b.add("", "AddV2", {v[0], v[4]}), step({v[1], v[0], v[3], v[4]})};
        })[1];
  }

  std::string squash(const Names& v) {
    return b.add("squashed", "Tanh", {b.add("", "MatMul", {v[0], v[0]})});
  }

  void expect_the_cpus_bits(const Graph& graph, const std::string& fetch,
                            const Session::Feeds& feeds) {
    EXPECT_TRUE(
        identical(on_device(graph).run({fetch}, feeds)[0], Session(graph).run({fetch}, feeds)[0]));
  }

  GraphBuilder b;
  std::string x = b.placeholder("x", DType::kFloat32);
  Tensor matrix = random_tensor(random, DType::kFloat32, {8, 8});
};

TEST_F(Looping, WithAFedCountItsBodyIsReplayedAndItsCounterStaysOnTheCpu) {
  const std::string y =
      repeat("loop", x, b.placeholder("count", DType::kInt32), [&](auto& v) { return squash(v); });
  expect_the_cpus_bits(b.build(), y, {{"x", matrix}, {"count", ints({}, {9})}});
  EXPECT_EQ(take_count("replay"), 8);
  EXPECT_EQ(take_count("make_kernel"), 2);
}

TEST_F(Looping, WithAKnownCountItIsPartOfOneReplayAndItsNodesAreTraced) {
  const std::string y = repeat("loop", x, number(9), [&](auto& v) { return squash(v); });
  expect_the_cpus_bits(b.build(), y, {{"x", matrix}});
  const Session session = on_device(b.build());
  Trace trace;
  session.run({y}, {{"x", matrix}}, {.trace = &trace});
  EXPECT_EQ(std::ranges::count(trace.events, "Tanh", &Trace::Event::op), 9);
  for (int run = 0; run < 3; ++run) {
    device.counts.clear();
    session.run({y}, {{"x", matrix}});
  }
  for (const char* call : {"replay", "upload", "download", "wait"}) {
    EXPECT_EQ(take_count(call), 1) << call;
  }
}

TEST_F(Looping, LoopsInLoopsAndThoseWithNoPassAreUnrolledToo) {
  const std::string y = repeat("outer", x, number(4), [&](const Names& v) {
    return repeat("inner", v[0], v[1], [&](auto& inner) { return squash(inner); }, {v[2], v[3]});
  });
  expect_the_cpus_bits(b.build(), y, {{"x", matrix}});
  EXPECT_EQ(take_count("launch"), 2 * (0 + 1 + 2 + 3));
  EXPECT_EQ(take_count("download"), 1);
}

TEST_F(Looping, ARecurrentNetworkNeedsNoListOnTheCpu) {
  for (const int64_t length : {0, 1, 9}) {
    const Session::Feeds feeds = {{"rows", random_tensor(random, DType::kFloat32, {length, 1, 4})}};
    expect_the_cpus_bits(recurrent_graph(), "states", feeds);
    if (length == 0) continue;
    const Placement placement = placement_of(recurrent_graph(), "cuda", {"states", "last"}, feeds);
    EXPECT_THAT(placement.undecided, IsEmpty());
    for (const Placement::Step& step : placement.steps) {
      EXPECT_EQ(step.device, "cuda:0") << step.node;
    }
  }
}

TEST_F(Looping, OneThatIsTooLongToUnrollStaysALoop) {
  const std::string y = repeat("loop", x, number(1'000'000), [&](auto& v) { return squash(v); });
  EXPECT_THAT(placement_of(b.build(), "cuda", {y}, {{"x", matrix}}).undecided,
              testing::Contains("squashed"));
}

TEST_F(Looping, OneWithWorkForTheHostStaysALoopAndHoldsOnePassAtATime) {
  const std::string y = repeat("loop", x, number(200), [&](const Names& v) {
    const std::string pass = b.add("", "Cast", {v[1]}, {{"DstT", DType::kFloat32}});
    const std::string ahead = b.add("", "Fill", {b.add("", "Shape", {v[0]}), pass});
    return b.add("", "AddV2", {v[0], b.add("", "Probe", {ahead})});
  });
  const Tensor large = Tensor::zeros(DType::kFloat32, {64, 64});
  EXPECT_NO_THROW(
      on_device(b.build(), {.memory_limit = 100 * large.bytes()}).run({y}, {{"x", large}}));
}

TEST_F(Looping, AConstantThatIsSpreadCountsOnceHoweverOftenItIsLowered) {
  constexpr std::string_view kText = R"(
      node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
      node { name: "n" op: "Const" attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 200 } } } }
      node { name: "one" op: "Const" attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 1 } } } }
      node { name: "first" op: "Enter" input: "n" attr { key: "frame_name" value { s: "f" } } }
      node { name: "start" op: "Enter" input: "x" attr { key: "frame_name" value { s: "f" } } }
      node { name: "step" op: "Enter" input: "one" attr { key: "frame_name" value { s: "f" } }
             attr { key: "is_constant" value { b: true } } }
      node { name: "i" op: "Merge" input: ["first", "next_i"] }
      node { name: "sum" op: "Merge" input: ["start", "next_sum"] }
      node { name: "more" op: "Less" input: ["step", "i"] }
      node { name: "go" op: "LoopCond" input: "more" }
      node { name: "i_in" op: "Switch" input: ["i", "go"] }
      node { name: "sum_in" op: "Switch" input: ["sum", "go"] }
      node { name: "less" op: "Sub" input: ["i_in:1", "step"] }
      node { name: "ones" op: "Const" input: "^less" attr { key: "value" value { tensor {
             dtype: DT_FLOAT tensor_shape { dim { size: 65536 } } float_val: 1 } } } }
      node { name: "added" op: "AddV2" input: ["sum_in:1", "ones"] }
      node { name: "next_i" op: "NextIteration" input: "less" }
      node { name: "next_sum" op: "NextIteration" input: "added" }
      node { name: "y" op: "Exit" input: "sum_in" })";
  const Graph graph = Graph::parse(std::as_bytes(std::span(kText)));
  on_device(graph, {.memory_limit = size_t{50} * 65536 * sizeof(float)})
      .run({"y"}, {{"x", floats({}, {0})}});
  EXPECT_EQ(take_count("download"), 1);
}

TEST_F(Looping, WaitingForAKnownListRunsWhatMakesItsItems) {
  const Attrs of_floats = {{"element_dtype", DType::kFloat32}};
  const std::string list = b.add("", "TensorListReserve", {number(-1), number(1)}, of_floats);
  const std::string row = b.add("row", "GatherNd", {x, b.constant(ints({8}))});
  b.add("y", "Neg", {x, "^" + b.add("", "TensorListSetItem", {list, number(0), row}, of_floats)});
  EXPECT_THAT(error_of([&] { on_device(b.build()).run({"y"}, {{"x", matrix}}); }),
              HasSubstr("node 'row'"));
}

TEST_F(Looping, AFaultInAnUnrolledPassNamesItsNode) {
  const std::string y = repeat("loop", x, number(9), [&](const Names& v) {
    return b.add("", "AddV2",
                 {v[0], b.add("row", "GatherNd", {v[0], b.add("", "ExpandDims", {v[1], v[2]})})});
  });
  const Session::Feeds feeds = {{"x", matrix}};
  EXPECT_THAT(placement_of(b.build(), "cuda", {y}, feeds).undecided, IsEmpty());
  EXPECT_THAT(error_of([&] { on_device(b.build()).run({y}, feeds); }),
              testing::AllOf(HasSubstr("node 'row'"), HasSubstr("index [8]")));
}

TEST_F(Looping, FaultsOfAKnownListAreStillReported) {
  const Attrs of_floats = {{"element_dtype", DType::kFloat32}};
  const std::string shape = b.constant(ints({8, 8}));
  const std::string list = b.add("", "TensorListReserve", {shape, number(2)}, of_floats);
  const std::string one = b.add("", "TensorListSetItem", {list, number(0), x}, of_floats);
  const std::string beyond = b.add("", "TensorListSetItem", {one, number(2), x}, of_floats);
  b.add("with_a_gap", "TensorListStack", {one, shape}, of_floats);
  b.add("beyond", "TensorListGetItem", {beyond, number(0), shape}, of_floats);
  b.add("first", "TensorListGetItem", {one, number(0), shape}, of_floats);
  const Graph graph = b.build();
  expect_the_cpus_bits(graph, "with_a_gap", {{"x", matrix}});
  EXPECT_THAT(error_of([&] { on_device(graph).run({"beyond"}, {{"x", matrix}}); }),
              HasSubstr("out of range"));
  EXPECT_THAT(error_of([&] { on_device(graph).run({"first"}, {{"x", matrix.part({4, 8})}}); }),
              HasSubstr("does not fit"));
}

}  // namespace
}  // namespace treadle::test
