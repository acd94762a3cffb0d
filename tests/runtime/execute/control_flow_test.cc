#include <fmt/format.h>

#include <cmath>
#include <thread>

#include "tests/support/loops.h"
#include "tests/support/probe.h"
#include "tests/support/process.h"

namespace treadle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

Tensor number(int32_t value) { return Tensor::scalar(value); }

TEST(Branch, RunsOnlyTheSideThatIsTaken) {
  add_probe_op();
  GraphBuilder b;
  b.placeholder("x", DType::kFloat32);
  b.add("switch", "Switch", {"x", b.add("", "Greater", {"x", b.constant(floats({}, {0}))})});
  b.add("no", "Neg", {"switch:0"});
  b.add("yes", "Probe", {"switch:1"});
  b.add("merge", "Merge", {"no", "yes"});
  const Session session(b.build());
  for (const float x : {-3.0F, 5.0F, -1.0F}) {
    take_sightings();
    const auto out = session.run({"merge", "merge:1"}, {{"x", floats({}, {x})}});
    EXPECT_TRUE(identical(out[0], floats({}, {x > 0 ? x + 1 : -x})));
    EXPECT_TRUE(identical(out[1], number(x > 0 ? 1 : 0)));
    EXPECT_EQ(take_sightings().size(), x > 0 ? 1 : 0);
  }
  EXPECT_THAT(error_of([&] { session.run({"yes"}, {{"x", floats({}, {-1})}}); }),
              AllOf(HasSubstr("'yes'"), HasSubstr("not taken")));
}

TEST(Branch, ALearningPhaseWorksFedOrAtItsDefault) {
  GraphBuilder b;
  b.add("training", "PlaceholderWithDefault", {b.constant(Tensor::scalar(false))});
  b.add("switch", "Switch", {"training", "training"});
  b.add("a", "Const", {"^" + b.add("", "Identity", {"switch:0"})}, {{"value", number(10)}});
  b.add("b", "Const", {"^" + b.add("", "Identity", {"switch:1"})}, {{"value", number(20)}});
  b.add("y", "Merge", {"a", "b"});
  const Session session(b.build());
  EXPECT_TRUE(identical(session.run({"y"})[0], number(10)));
  EXPECT_TRUE(identical(session.run({"y"}, {{"training", Tensor::scalar(true)}})[0], number(20)));
  EXPECT_TRUE(identical(session.run({"y"}, {{"training", Tensor::scalar(false)}})[0], number(10)));
}

TEST(Loop, CarriesAStateAndAList) {
  const Session session(recurrent_graph());
  const Tensor weights = session.run({"weights"})[0];
  std::mt19937 random(2);
  for (const int64_t length : {5, 0, 1, 5}) {
    const Tensor rows = random_tensor(random, DType::kFloat32, {length, 1, 4});
    Tensor want = Tensor::zeros(DType::kFloat32, {length + 1, 1, 4});
    for (int64_t i = 0; i < length * 4; ++i) {
      float sum = rows.values<float>()[i];
      for (int k = 0; k < 4; ++k) {
        sum += want.values<float>()[i / 4 * 4 + k] * weights.values<float>()[k * 4 + i % 4];
      }
      want.values<float>()[i + 4] = std::tanh(sum);
    }
    const auto out = session.run({"last", "states"}, {{"rows", rows}});
    EXPECT_TRUE(near(out[0], want.part({1, 4}, length * 4)));
    EXPECT_TRUE(near(out[1], want.part({length, 1, 4}, 4)));
  }
  EXPECT_THAT(error_of([&] { session.prepare({"state"}, {"rows"}); }),
              AllOf(HasSubstr("'state'"), HasSubstr("inside a loop")));
}

// Counts from 0 to `limit`, and carries `value` through `step(value, counter, one)`.
std::string add_counted_loop(GraphBuilder& b, const std::string& frame, const Names& zero_one_limit,
                             const std::string& value,
                             const std::function<std::string(const Names&)>& step) {
  return add_loop(
      b, frame, {zero_one_limit[0], value}, zero_one_limit,
      [&](const Names& v) { return b.add("", "Less", {v[0], v[4]}); },
      [&](const Names& v) -> Names { return {b.add("", "AddV2", {v[0], v[3]}), step(v)}; })[1];
}

TEST(Loop, NestsAndLetsAVariableChangeItsShape) {
  GraphBuilder b;
  const Names counts = {b.constant(number(0)), b.constant(number(1)),
                        b.placeholder("n", DType::kInt32)};
  // For each i below n, and each j below i, appends j.
  const std::string y =
      add_counted_loop(b, "outer", counts, b.constant(ints({})), [&](const Names& i) {
        return add_counted_loop(b, "inner", {i[2], i[3], i[0]}, i[1], [&](const Names& j) {
          return b.add("", "ConcatV2", {j[1], b.add("", "Pack", {j[0]}), j[2]});
        });
      });
  EXPECT_TRUE(
      identical(Session(b.build()).run({y}, {{"n", number(4)}})[0], ints({0, 0, 1, 0, 1, 2})));
}

// Its result goes only to the side of a branch that "p" does not take.
Graph loop_before_a_branch(const std::function<std::string(GraphBuilder&, const Names&)>& step) {
  GraphBuilder b;
  const Names counts = {b.constant(number(0)), b.constant(number(1)),
                        b.placeholder("n", DType::kInt32)};
  b.add("y", "Neg", {b.placeholder("x", DType::kFloat32)});
  const std::string last =
      add_counted_loop(b, "loop", counts, "y", [&](const Names& v) { return step(b, v); });
  b.add("switch", "Switch", {"x", b.placeholder("p", DType::kBool)});
  b.add("taken", "Mul", {b.add("", "Identity", {last}), "switch:1"});
  b.add("merge", "Merge", {"switch:0", "taken"});
  return b.build();
}

TEST(Loop, RunsEvenIfOnlyABranchThatIsNotTakenReadsIt) {
  const Session session(loop_before_a_branch([](GraphBuilder& b, const Names& v) {
    return b.add("gather", "GatherV2", {v[1], b.add("", "Pack", {v[0]}), v[2]});
  }));
  const Session::Feeds feeds = {
      {"x", floats({1}, {1})}, {"n", number(3)}, {"p", Tensor::scalar(false)}};
  EXPECT_THAT(error_of([&] { session.run({"merge"}, feeds); }), HasSubstr("'gather'"));
}

TEST(Loop, LeavesAnInputIntactThatIsFetchedToo) {
  const Session session(loop_before_a_branch(
      [](GraphBuilder& b, const Names& v) { return b.add("", "Square", {v[1]}); }));
  const Session::Feeds feeds = {
      {"x", floats({2}, {2, 3})}, {"n", number(2)}, {"p", Tensor::scalar(false)}};
  for (Names fetches = {"merge", "y"}; fetches.size() < 40; fetches.insert(fetches.begin(), "x")) {
    EXPECT_TRUE(identical(session.run(fetches, feeds).back(), floats({2}, {-2, -3})));
  }
}

TEST(Loop, OneThatNeverEndsStopsAtTheDeadline) {
  GraphBuilder b;
  const std::string yes = b.constant(Tensor::scalar(true));
  const Names exits = add_loop(
      b, "loop", {yes}, {}, [](const Names& v) { return v[0]; }, [](const Names& v) { return v; });
  const auto soon = std::chrono::steady_clock::now() + std::chrono::milliseconds(10);
  EXPECT_THROW(Session(b.build()).run(exits, {}, {.deadline = soon}), Stopped);
}

// "y" counts for ever, beside the probe "other".
GraphBuilder endless_loop_beside(const Attrs& probe) {
  GraphBuilder b;
  b.add("other", "Probe", {b.placeholder("x", DType::kFloat32)}, probe);
  const Names exits = add_loop(
      b, "loop", {"x"}, {b.constant(Tensor::scalar(true))}, [](const Names& v) { return v[1]; },
      [&](const Names& v) -> Names {
        return {b.add("", "Probe", {v[0]}, {{"sleep_us", int64_t{200}}})};
      });
  b.add("y", "Identity", exits);
  return b;
}

TEST(Loop, OnAHelperIsStoppedByTheCallerThatWaitsForIt) {
  const Probing probing(2);
  // The caller keeps the costlier step, which lasts until a helper is in the loop.
  const SharingSession session(endless_loop_beside({{"meet", int64_t{2}}}).build());
  const auto caller = std::this_thread::get_id();
  const auto later = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
  const auto should_stop = [&] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return std::chrono::steady_clock::now() > later;
  };
  EXPECT_THROW(session.run({"other", "y"}, {{"x", floats({}, {0})}}, {.should_stop = should_stop}),
               Stopped);
}

TEST(Loop, EndsWhenAnEarlierStepFails) {
  const Probing probing(2);
  const SharingSession session(
      endless_loop_beside({{"meet", int64_t{2}}, {"fails", true}}).build());
  EXPECT_THAT(error_of([&] { session.run({"other", "y"}, {{"x", floats({}, {0})}}); }),
              HasSubstr("'other'"));
}

TEST(Loop, IsHandedBackByAHelperThatTheBudgetHasNoMoreRoomFor) {
  const Probing probing(2);
  GraphBuilder b;
  b.add("other", "Probe", {b.placeholder("x", DType::kFloat32)}, {{"meet", int64_t{2}}});
  const Names counts = {b.constant(number(0)), b.constant(number(1)), b.constant(number(20))};
  const std::string y = add_counted_loop(b, "loop", counts, "x", [&](const Names& v) {
    return b.add("", "Probe", {v[1]}, {{"meet", int64_t{2}}, {"budget", int64_t{1}}});
  });
  EXPECT_TRUE(identical(SharingSession(b.build()).run({"other", y}, {{"x", floats({}, {0})}})[1],
                        floats({}, {20})));
  const std::vector<Sighting> sightings = take_sightings();
  EXPECT_THAT(sightings, testing::Contains(testing::Field(&Sighting::thread_name, "treadle-1")));
  EXPECT_EQ(sightings.back().thread, gettid());
}

TEST(Loop, RunsBesideAnIndependentOneIfThereIsRoom) {
  const Probing probing(2);
  GraphBuilder b;
  b.placeholder("x", DType::kFloat32);
  const Names counts = {b.constant(number(0)), b.constant(number(1)), b.constant(number(1))};
  Names ends;
  for (const std::string frame : {"left", "right"}) {
    ends.push_back(b.add("", "Neg", {add_counted_loop(b, frame, counts, "x", [&](const Names& v) {
                           return b.add("", "Probe", {v[1]}, {{"meet", int64_t{2}}});
                         })}));
  }
  SharingSession(b.build()).run(ends, {{"x", Tensor::zeros(DType::kFloat32, {1 << 20})}});
  const std::vector<Sighting> sightings = take_sightings();
  EXPECT_NE(sightings.front().thread, sightings.back().thread);
}

// A pass writes to small blocks that earlier passes have used, but to none that is still wanted.
TEST(Loop, KeepsValuesOfEarlierPassesIntact) {
  GraphBuilder b;
  const std::string x = b.add("", "Neg", {b.placeholder("x", DType::kInt32)});
  const Names exits = add_loop(
      b, "loop", {x, x, x, x, x, x}, {b.constant(number(20)), b.constant(number(1))},
      [&](const Names& v) { return b.add("", "Less", {v[0], v[6]}); },
      [&](const Names& v) -> Names {
        return {b.add("", "AddV2", {v[0], v[7]}), v[0], v[1], v[2], v[3], v[5]};
      });
  const std::string y = b.add("", "Pack", exits);
  EXPECT_TRUE(identical(Session(b.build()).run({y}, {{"x", number(5)}})[0],
                        ints({20, 19, 18, 17, 16, -5})));
}

TEST(Loop, ReadsAListBeforeItChangesIt) {
  GraphBuilder b;
  const Attrs of_ints = {{"element_dtype", DType::kInt32}};
  const std::string scalar = b.constant(ints({}));
  b.add("list", "TensorListFromTensor", {b.constant(ints({5, 6})), scalar}, of_ints);
  b.add("write", "TensorListSetItem", {"list", b.constant(number(0)), b.constant(number(7))},
        of_ints);
  b.add("read", "TensorListGetItem", {"list", b.placeholder("i", DType::kInt32), scalar}, of_ints);
  b.add("all", "TensorListStack", {"write", scalar}, of_ints);
  Trace trace;
  const auto out = Session(b.build()).run({"read", "all"}, {{"i", number(0)}}, {.trace = &trace});
  EXPECT_TRUE(identical(out[0], number(5)));
  EXPECT_TRUE(identical(out[1], ints({7, 6})));
  // So the write is the list's last use, and need not copy it.
  EXPECT_EQ(trace.events.at(1).name, "read");
  EXPECT_EQ(trace.events.at(2).name, "write");
}

TEST(Branch, ManyInARowShareTheirMemory) {
  constexpr int64_t kSize = 1 << 18;
  GraphBuilder b;
  std::string x = b.placeholder("x", DType::kFloat32);
  const std::string axis = b.constant(ints({0}));
  const std::string one = b.constant(floats({}, {1}));
  for (int i = 0; i < 40; ++i) {
    const std::string side =
        b.add("", "Switch", {x, b.add("", "Less", {b.add("", "Max", {x, axis}), one})});
    x = b.add("", "Merge", {b.add("", "Sub", {side, one}), b.add("", "AddV2", {side + ":1", one})});
  }
  const Tensor zeros = Tensor::zeros(DType::kFloat32, {kSize});
  const Session session(b.build(), {.memory_limit = 3 * zeros.bytes()});
  for (int run = 0; run < 2; ++run) {
    EXPECT_TRUE(identical(session.run({x}, {{"x", zeros}})[0], zeros));
  }
}

// `x`, or `changed(x)` if the predicate holds.
std::string add_branch(GraphBuilder& b, const std::string& x, const std::string& predicate,
                       const std::string& changed) {
  const std::string side = b.add("", "Switch", {x, predicate});
  return b.add("", "Merge", {side, b.add("", changed, {side + ":1"})});
}

TEST(Branch, AnyNumberInARowKeepTheirResultsForALaterNode) {
  constexpr int kBranches = 5001;
  GraphBuilder b;
  const std::string zero = b.constant(number(0));
  Names all = {b.placeholder("x", DType::kInt32)};
  for (int i = 0; i < kBranches; ++i) {
    all.push_back(add_branch(b, all.back(), b.add("", "NotEqual", {all.back(), zero}), "Neg"));
  }
  const std::string y = b.add("", "Pack", all);
  const Session session(b.build());
  for (const int32_t x : {3, 0, -2}) {
    Tensor want = Tensor::zeros(DType::kInt32, {kBranches + 1});
    for (int i = 0; i <= kBranches; ++i) want.values<int32_t>()[i] = i % 2 == 0 ? x : -x;
    EXPECT_TRUE(identical(session.run({y}, {{"x", number(x)}})[0], want));
  }
}

// A copy would not fit in the limit.
TEST(Loop, PassesOnWhatItLeavesUnchangedWithoutACopy) {
  GraphBuilder b;
  const Names counts = {b.constant(number(0)), b.constant(number(1)), b.constant(number(5))};
  const std::string last = add_counted_loop(
      b, "loop", counts, b.placeholder("x", DType::kInt32),
      [&](const Names& v) { return add_branch(b, v[1], b.add("", "Less", {v[0], v[2]}), "Neg"); });
  const std::string y = b.add("", "Sum", {last, b.constant(ints({0}))});
  Tensor x = Tensor::zeros(DType::kInt32, {1 << 18});
  x.values<int32_t>().back() = 7;
  const Session session(b.build(), {.memory_limit = x.bytes() / 2});
  EXPECT_TRUE(identical(session.run({y}, {{"x", x}})[0], number(7)));
}

TEST(Loop, VariablesMayTakeOneAnothersValuesAndAnInvariants) {
  GraphBuilder b;
  const std::string x = b.add("", "Neg", {b.placeholder("x", DType::kInt32)});
  const Names exits = add_loop(
      b, "loop", {b.constant(number(0)), x, b.constant(number(10)), x, x},
      {b.placeholder("n", DType::kInt32), b.constant(number(1)), b.add("", "Square", {x})},
      [&](const Names& v) { return b.add("", "Less", {v[0], v[5]}); },
      [&](const Names& v) -> Names {
        return {b.add("", "AddV2", {v[0], v[6]}), v[2], v[1], v[7], v[1]};
      });
  const std::string y = b.add("", "Pack", exits);
  const Session session(b.build());
  const auto after = [&](int32_t n) {
    return session.run({y}, {{"x", number(3)}, {"n", number(n)}})[0];
  };
  EXPECT_TRUE(identical(after(3), ints({3, 10, -3, 9, -3})));
  EXPECT_TRUE(identical(after(0), ints({0, -3, 10, -3, -3})));
  EXPECT_TRUE(identical(after(2), ints({2, -3, 10, 9, 10})));
}

// As in the gradient of a scan, each pass adds a long list of one item to the sum. The lists are so
// long that anything in proportion to their length would pass the limit.
TEST(Loop, AddsListsAtTheCostOfTheirItems) {
  GraphBuilder b;
  const Attrs of_floats = {{"element_dtype", DType::kFloat32}};
  const std::string scalar = b.constant(ints({}));
  const std::string length = b.constant(number(1 << 30));
  const std::string first = b.constant(number((1 << 30) - 100));
  const Names exits = add_loop(
      b, "loop", {first, b.add("", "TensorListReserve", {scalar, length}, of_floats)},
      {length, b.constant(number(1)), scalar, b.constant(floats({}, {2}))},
      [&](const Names& v) { return b.add("", "Less", {v[0], v[2]}); },
      [&](const Names& v) -> Names {
        const std::string empty = b.add("", "TensorListReserve", {v[4], v[2]}, of_floats);
        const std::string term = b.add("", "TensorListSetItem", {empty, v[0], v[5]}, of_floats);
        return {b.add("", "AddV2", {v[0], v[3]}), b.add("", "AddN", {term, v[1], term})};
      });
  const std::string y = b.add("", "TensorListGetItem", {exits[1], first, scalar}, of_floats);
  EXPECT_TRUE(
      identical(Session(b.build(), {.memory_limit = 1 << 20}).run({y})[0], floats({}, {4})));
}

// The write and a read of the same list, under two names, wait for a later stage. A copy of the
// list would not fit in the limit.
TEST(Loop, ChangesAListInPlaceInALaterStage) {
  GraphBuilder b;
  const Attrs of_ints = {{"element_dtype", DType::kInt32}};
  const std::string any = b.constant(number(-1));
  const std::string list =
      b.add("", "TensorListFromTensor", {b.placeholder("x", DType::kInt32), any}, of_ints);
  const Names counts = {b.constant(number(0)), b.constant(number(1)), b.constant(number(3))};
  const std::string last = add_counted_loop(b, "loop", counts, list, [&](const Names& v) {
    const std::string index = add_branch(b, v[0], b.add("", "Less", {v[0], v[2]}), "Neg");
    const std::string item =
        b.add("", "TensorListGetItem", {v[1], index, b.add("", "Neg", {v[3]})}, of_ints);
    const std::string ones = b.add("", "Fill", {b.constant(ints({1024})), index});
    return b.add("", "TensorListSetItem", {b.add("", "Identity", {v[1]}), index, ones, "^" + item},
                 of_ints);
  });
  const std::string y =
      b.add("", "Sum",
            {b.add("", "TensorListGetItem", {last, b.constant(number(2)), any}, of_ints),
             b.constant(ints({0}))});
  const Tensor x = Tensor::zeros(DType::kInt32, {512, 1024});
  const Session session(b.build(), {.memory_limit = x.bytes() * 3 / 2});
  EXPECT_TRUE(identical(session.run({y}, {{"x", x}})[0], number(2048)));
}

TEST(Loop, AFrameThatIsNoLoopIsAnError) {
  GraphBuilder b;
  b.add("enter", "Enter", {b.constant(number(1))}, {{"frame_name", std::string("f")}});
  b.add("exit", "Exit", {"enter"});
  EXPECT_THAT(error_of([&] { Session(b.build()).run({"exit"}); }), HasSubstr("'exit' (Exit)"));
}

std::string function(const std::string& name, const std::string& node,
                     const std::string& type = "DT_INT32") {
  const bool forwards = node.find("PartitionedCall") != std::string::npos ||
                        node.find("Identity") != std::string::npos;
  return fmt::format(R"(function {{
      signature {{ name: "{}" input_arg {{ name: "v" type: DT_INT32 }} output_arg {{ name: "r" type: {} }} }}
      node_def {{ name: "ten" op: "Const" attr {{ key: "value" value {{ tensor {{ dtype: DT_INT32 int_val: 10 }} }} }} }}
      node_def {{ name: "r" {} }}
      ret {{ key: "r" value: "r:{}:0" }} }})",
                     name, type, node, forwards ? "output" : "z");
}

std::string calling(const std::string& attribute, const std::string& name) {
  return fmt::format(R"( attr {{ key: "{}" value {{ func {{ name: "{}" }} }} }})", attribute, name);
}

Tensor run_with_library(const std::string& node, int32_t x, const std::string& more = "") {
  const std::string text =
      R"(node { name: "x" op: "Placeholder" } node { name: "y" input: "x" )" + node +
      "} library {" + function("twice", R"(op: "AddV2" input: "v" input: "v")") +
      function("small", R"(op: "Less" input: "v" input: "ten:output:0")", "DT_BOOL") +
      function("tenth", R"(op: "FloorDiv" input: "ten:output:0" input: "v")") +
      function("endless", R"(op: "PartitionedCall" input: "v")" + calling("f", "endless")) + more +
      "}";
  return Session(Graph::parse(std::as_bytes(std::span(text)))).run({"y"}, {{"x", number(x)}})[0];
}

TEST(Function, IsCalledBranchedOnAndLoopedOver) {
  EXPECT_TRUE(identical(run_with_library("op: 'twice'", 4), number(8)));
  for (const std::string op : {"PartitionedCall", "StatefulPartitionedCall"}) {
    EXPECT_TRUE(
        identical(run_with_library("op: '" + op + "'" + calling("f", "twice"), 4), number(8)));
  }
  for (const std::string op : {"If", "StatelessIf"}) {
    const std::string node = "input: 'x' op: '" + op + "'" + calling("then_branch", "tenth") +
                             calling("else_branch", "twice");
    EXPECT_TRUE(identical(run_with_library(node, 5), number(2)));
    EXPECT_TRUE(
        identical(run_with_library(node, 0), number(0)));  // the other side would divide by it
  }
  for (const std::string op : {"While", "StatelessWhile"}) {
    const std::string node =
        "op: '" + op + "'" + calling("cond", "small") + calling("body", "twice");
    EXPECT_TRUE(identical(run_with_library(node, 1), number(16)));
    EXPECT_TRUE(identical(run_with_library(node, 11), number(11)));
  }
}

// The inner loop starts from a constant, which has no input to place it in the outer loop.
TEST(Function, WithALoopIsCalledFromALoopOfEitherVersion) {
  const std::string library =
      R"(library {
    function { signature { name: "below" input_arg { name: "a" } input_arg { name: "b" } output_arg { name: "r" } }
               node_def { name: "r" op: "Less" input: ["b", "a"] } ret { key: "r" value: "r:z:0" } }
    function { signature { name: "double" input_arg { name: "a" } input_arg { name: "b" }
                           output_arg { name: "p" } output_arg { name: "q" } }
               node_def { name: "r" op: "AddV2" input: ["b", "b"] }
               ret { key: "p" value: "a" } ret { key: "q" value: "r:z:0" } })" +
      function("small", R"(op: "Less" input: ["v", "ten:output:0"])", "DT_BOOL") +
      function("grow", R"(op: "Identity" input: "loop:output:1" }
                          node_def { name: "loop" op: "While" input: ["ten:output:0", "v"])" +
                           calling("cond", "below") + calling("body", "double")) +
      function("step", R"(op: "PartitionedCall" input: "v")" + calling("f", "grow")) + "}";
  const std::string version2 = R"(node { name: "y" op: "While" input: "x")" +
                               calling("cond", "small") + calling("body", "step") + "}";
  const std::string version1 = R"(
    node { name: "enter" op: "Enter" input: "x" attr { key: "frame_name" value { s: "outer" } } }
    node { name: "merge" op: "Merge" input: ["enter", "next"] }
    node { name: "test" op: "PartitionedCall" input: "merge" attr { key: "f" value { func { name: "small" } } } }
    node { name: "goes_on" op: "LoopCond" input: "test" }
    node { name: "switch" op: "Switch" input: ["merge", "goes_on"] }
    node { name: "body" op: "PartitionedCall" input: "switch:1" attr { key: "f" value { func { name: "grow" } } } }
    node { name: "next" op: "NextIteration" input: "body" }
    node { name: "y" op: "Exit" input: "switch" })";
  for (std::string text : {version1, version2}) {
    text += R"(node { name: "x" op: "Placeholder" })";
    text += library;
    const Session session(Graph::parse(std::as_bytes(std::span(text))));
    EXPECT_TRUE(identical(session.run({"y"}, {{"x", number(3)}})[0], number(12)));
  }
}

TEST(Function, ItsFaultsAreNamed) {
  const auto error = [](const std::string& name, const std::string& more = "") {
    return error_of(
        [&] { run_with_library("op: 'PartitionedCall'" + calling("f", name), 0, more); });
  };
  EXPECT_THAT(error("absent"), HasSubstr("no function 'absent'"));
  EXPECT_THAT(error("endless"), HasSubstr("'endless' is recursive"));
  EXPECT_THAT(error("tenth"), HasSubstr("'y/r' (FloorDiv)"));

  EXPECT_THAT(error_of([] {
                run_with_library("op: 'Abs'", -2, function("Abs", "op: 'AddV2' input: ['v', 'v']"));
              }),
              HasSubstr("rename the function"));

  std::string nest;
  for (int depth = 0; depth < 70; ++depth) {
    nest += function(fmt::format("f{}", depth), "op: 'PartitionedCall' input: 'v'" +
                                                    calling("f", fmt::format("f{}", depth + 1)));
  }
  EXPECT_THAT(error("f0", nest), HasSubstr("limit of 64"));
}

}  // namespace
}  // namespace treadle::test
