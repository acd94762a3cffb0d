// Loops that count their passes become scans. Each is compared with the same loop whose count is
// fed, which no plan can know, and which therefore runs pass by pass.
#include <algorithm>
#include <array>
#include <set>

#include "tests/support/recurrent.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

class Scans : public testing::Test {
 protected:
  std::vector<Tensor> run(bool feeds_count, const SessionOptions& options = {}) {
    Network network(layers, batch, passes, feeds_count);
    if (extend) extend(network.builder());
    std::mt19937 random(3);
    const Tensor x = random_tensor(random, DType::kFloat32, {batch, items, layers[0].inputs});
    const Session session = verifying_session(network.builder().build(), options);
    trace = {};
    return feeds_count
               ? session.run(fetches, {{"x", x}, {"count", number(passes)}}, {.trace = &trace})
               : session.run(fetches, {{"x", x}}, {.trace = &trace});
  }

  // The events of the chunks of a layer's scan.
  std::vector<size_t> chunks_of(const std::string& layer) const {
    std::vector<size_t> found;
    for (size_t i = 0; i < trace.events.size(); ++i) {
      const Trace::Event& event = trace.events[i];
      if (event.kind == Trace::Event::Kind::kNode && event.name == layer + "/loop/cond" &&
          !event.fused.empty()) {
        found.push_back(i);
      }
    }
    return found;
  }

  bool waits_for(size_t later, size_t earlier) const {
    std::set<size_t> open = {later};
    while (!open.empty() && !open.contains(earlier)) {
      const std::vector<size_t>& after = trace.events[open.extract(--open.end()).value()].after;
      open.insert(after.begin(), after.end());
    }
    return !open.empty();
  }

  void expect_the_loops_results(bool is_scan) {
    const std::vector<Tensor> want = run(/*feeds_count=*/true);
    EXPECT_TRUE(chunks_of("0").empty());
    const std::vector<Tensor> got = run(/*feeds_count=*/false);
    EXPECT_EQ(!chunks_of("0").empty(), is_scan);
    for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(near(got[i], want[i])) << fetches[i];
  }

  void expect_the_loops_error(const std::string& cause) {
    const std::string error = error_of([&] { run(/*feeds_count=*/false); });
    EXPECT_THAT(error, HasSubstr(cause));
    EXPECT_EQ(error, error_of([&] { run(/*feeds_count=*/true); }));
  }

  std::vector<Layer> layers = {{}};
  int32_t batch = 2;
  int32_t passes = 5;
  int32_t items = 5;
  Names fetches = {"y", "0/count", "0/other"};
  std::function<void(GraphBuilder&)> extend;
  Trace trace;
};

TEST_F(Scans, GiveTheResultsOfTheirLoopsWithTheSameBitsAtEveryBudget) {
  std::mt19937 random(1);
  for (int round = 0; round < 16; ++round) {
    SCOPED_TRACE(round);
    // Wide layers are cut into chunks, and each into others than its neighbours.
    const int64_t widest = round % 2 == 0 ? 9 : 200;
    layers.assign(random_int(random, 1, 3), {});
    for (int64_t width = random_int(random, 1, widest); Layer & layer : layers) {
      layer.inputs = width;
      layer.units = width = random_int(random, 1, widest);
    }
    layers.back().last_only = round % 3 == 0;
    batch = static_cast<int32_t>(random_int(random, 1, round % 4 < 2 ? 1 : 9));
    passes = round < 3 ? round + 1 : static_cast<int32_t>(random_int(random, 4, 90));
    items = passes + round % 2;
    fetches = {"y", "0/count", "0/other"};
    if (round % 5 == 0) fetches.emplace_back("0/result");
    expect_the_loops_results(/*is_scan=*/true);

    const ScopedNumThreads one(1);
    const Tensor serial = run(/*feeds_count=*/false)[0];
    const ScopedNumThreads three(3);
    const Tuning eager{.share_all_work = true};
    EXPECT_TRUE(identical(run(/*feeds_count=*/false, {.tuning = &eager})[0], serial));
  }
}

std::string constant_in(GraphBuilder& b, const Pass& pass, const Tensor& value) {
  return b.add("", "Const", {"^" + pass.time}, {{"value", value}});
}

// Its weights are small, so its products are scaled up until every term counts.
Names lstm(GraphBuilder& b, const Pass& pass, const std::string& state, const std::string& item) {
  const std::string sum = b.add(
      "", "AddV2",
      {b.add("", "MatMul", {item, pass.kernel}), b.add("", "MatMul", {state, pass.recurrent})});
  const std::string scaled = b.add("", "Mul", {sum, constant_in(b, pass, Tensor::scalar(4.0F))});
  const std::string gates = b.add("", "Split", {pass.one, scaled}, {{"num_split", int64_t{4}}});
  const auto gated = [&](const char* gate, const std::string& x) {
    return b.add("", "Mul", {b.add("", "Sigmoid", {gates + gate}), x});
  };
  const std::string cell =
      b.add("", "AddV2", {gated(":1", pass.other), gated(":0", b.add("", "Tanh", {gates + ":2"}))});
  return {gated(":3", b.add("", "Tanh", {cell})), cell};
}

// Each reaches the state in another way than the one before.
const std::vector<std::function<Names(GraphBuilder&, const Pass&)>> kGatedCells = {
    [](GraphBuilder& b, const Pass& pass) { return lstm(b, pass, pass.state, pass.item); },
    // Keras 2 multiplies by dropout's masks even if they are 1.
    [](GraphBuilder& b, const Pass& pass) {
      const std::string half = constant_in(b, pass, Tensor::scalar(0.5F));
      return lstm(b, pass, b.add("", "Mul", {pass.state, half}),
                  b.add("", "Mul", {pass.item, half}));
    },
    [](GraphBuilder& b, const Pass& pass) {
      return lstm(b, pass, b.add("", "Sub", {pass.other, pass.state}), pass.item);
    },
    // The rest mix units in ways that cannot be skewed.
    [](GraphBuilder& b, const Pass& pass) {
      return lstm(b, pass, b.add("", "Softmax", {pass.state}), pass.item);
    },
    [](GraphBuilder& b, const Pass& pass) {
      return lstm(b, pass, lstm(b, pass, pass.state, pass.item)[0], pass.item);
    },
    [](GraphBuilder& b, const Pass& pass) {
      const Names next = lstm(b, pass, pass.state, pass.item);
      const std::string last_axis = constant_in(b, pass, ints({1}));
      return Names{b.add("", "ReverseV2", {next[0], last_axis}), next[1]};
    }};

TEST_F(Scans, OfOneExampleAreSkewedWithTheSameBitsAtEveryBudget) {
  batch = 1;
  std::mt19937 random(4);
  for (size_t round = 0; round < 3 * kGatedCells.size(); ++round) {
    SCOPED_TRACE(round);
    // The widest are shared between threads, and summed in several chains.
    const int64_t units = std::array{128, 79, 290}[round / kGatedCells.size()] + round % 3 * 7;
    layers = {{.inputs = 5,
               .units = units,
               .gates = 4,
               .last_only = round % 4 == 3,
               .body = kGatedCells[round % kGatedCells.size()]}};
    items = passes = static_cast<int32_t>(round < 2 ? round + 1 : random_int(random, 3, 20));
    const ScopedNumThreads one(1);
    expect_the_loops_results(/*is_scan=*/true);
    const std::vector<Tensor> serial = run(/*feeds_count=*/false);
    const ScopedNumThreads three(3);
    const Tuning eager{.share_all_work = true};
    const std::vector<Tensor> shared = run(/*feeds_count=*/false, {.tuning = &eager});
    for (size_t i = 0; i < serial.size(); ++i) EXPECT_TRUE(identical(shared[i], serial[i]));
  }
}

// A first state of zeros adds no terms, unless a weight makes NaN of it. The next chunk's has some.
TEST_F(Scans, OfOneExampleSkipOnlyAFirstStateThatAddsNothing) {
  constexpr int64_t kUnits = 96;
  batch = 1;
  std::mt19937 random(5);
  for (const float weight : {0.5F, kInf}) {
    Tensor recurrent = random_tensor(random, DType::kFloat32, {kUnits, 4 * kUnits});
    for (float& value : recurrent.values<float>()) value /= kUnits;
    recurrent.values<float>()[7] = weight;
    const auto body = [&](GraphBuilder& b, Pass pass) {
      pass.recurrent = constant_in(b, pass, recurrent);
      return lstm(b, pass, pass.state, pass.item);
    };
    layers = {{.inputs = 5, .units = kUnits, .gates = 4, .body = body}};
    for (const int32_t count : {1, 2, 60}) {
      items = passes = count;
      expect_the_loops_results(/*is_scan=*/true);
    }
  }
}

TEST_F(Scans, OfStackedLayersOverlap) {
  layers = {{.inputs = 64, .units = 200}, {.inputs = 200, .units = 200}};
  passes = items = 96;
  for (const int32_t size : {1, 4}) {
    batch = size;
    run(/*feeds_count=*/false);
    const std::vector<size_t> first = chunks_of("0");
    const std::vector<size_t> second = chunks_of("1");
    ASSERT_GT(first.size(), 3);
    ASSERT_GT(second.size(), 3);
    EXPECT_TRUE(waits_for(second.front(), first.front()));
    EXPECT_FALSE(waits_for(second.front(), first.back()));
    EXPECT_TRUE(waits_for(second.back(), first.back()));
    EXPECT_THAT(trace.events[first[0]].fused, testing::Contains("0/state"));
  }
}

TEST_F(Scans, MayPassOnAStateOrAnItemAsItIs) {
  layers[0].body = [](GraphBuilder&, const Pass& pass) { return Names{pass.other, pass.item}; };
  expect_the_loops_results(/*is_scan=*/true);
}

TEST_F(Scans, LeaveARealListToWhoeverWantsOne) {
  extend = [](GraphBuilder& b) {
    b.add("item", "TensorListGetItem",
          {"0/list", b.add("", "Cast", {b.add("", "Rank", {"x"})}, {{"DstT", DType::kInt32}}),
           b.constant(number(-1))},
          {{"element_dtype", DType::kFloat32}});
    b.add("longer", "TensorListLength", {b.add("", "TensorListPushBack", {"0/list", "item"})});
  };
  fetches = {"item", "longer"};
  expect_the_loops_results(/*is_scan=*/true);
}

TEST_F(Scans, ReportAMissingItemOfWhichOnlyTheShapeIsUsed) {
  layers[0].body = [](GraphBuilder& b, const Pass& pass) {
    return Names{b.add("", "ZerosLike", {pass.item}), pass.state};
  };
  expect_the_loops_results(/*is_scan=*/true);
  items = passes - 1;
  expect_the_loops_error("4");
}

TEST_F(Scans, AreMadeOfLoopsOverTensorArrays) {
  layers = {{.has_arrays = true}, {.has_arrays = true}};
  expect_the_loops_results(/*is_scan=*/true);
  layers[0].list_length = passes + 2;
  expect_the_loops_results(/*is_scan=*/true);
  layers[0].list_length = passes - 1;
  expect_the_loops_error("index 4");
  layers[0].list_length = passes;
  items = passes - 1;
  expect_the_loops_error("4");
}

TEST_F(Scans, AreNotMadeOfALoopThatUsesItsCounter) {
  layers[0].body = [](GraphBuilder& b, const Pass& pass) {
    const std::string time = b.add("", "Cast", {pass.time}, {{"DstT", DType::kFloat32}});
    return Names{b.add("", "Mul", {pass.item, time}), pass.state};
  };
  expect_the_loops_results(/*is_scan=*/false);
}

TEST_F(Scans, AreNotMadeOfALoopWhoseStateGrows) {
  layers[0].body = [](GraphBuilder& b, const Pass& pass) {
    return Names{pass.item, b.add("", "ConcatV2", {pass.other, pass.item, pass.one})};
  };
  expect_the_loops_results(/*is_scan=*/false);
}

TEST_F(Scans, AreNotMadeOfALoopThatLeavesItemsUnwritten) {
  layers[0].list_length = passes + 2;
  expect_the_loops_results(/*is_scan=*/false);
}

TEST_F(Scans, LeaveFaultsToTheLoop) {
  items = passes - 1;
  expect_the_loops_error("out of range");
  items = passes;
  layers[0].list_length = passes - 1;
  expect_the_loops_error("TensorListSetItem");
  layers[0].list_length = passes;

  layers[0].body = [](GraphBuilder& b, const Pass& pass) {
    const std::string zeros = b.add("", "Cast", {pass.state}, {{"DstT", DType::kInt32}});
    const std::string quotient = b.add("quotient", "Div", {zeros, zeros});
    return Names{pass.item, b.add("", "Cast", {quotient}, {{"DstT", DType::kFloat32}})};
  };
  expect_the_loops_error("node 'quotient'");
  layers[0].body = [](GraphBuilder& b, const Pass& pass) {
    b.add("check", "CheckNumerics", {b.add("", "Log", {pass.state})}, {{"message", "no number"}});
    return Names{pass.item, b.add("", "Identity", {pass.other, "^check"})};
  };
  expect_the_loops_error("no number");
}

TEST_F(Scans, AndTheirListsHideNoFaultOfWhatTheyWaitFor) {
  const Attrs of_ints = {{"element_dtype", DType::kInt32}};
  GraphBuilder b;
  const std::string zero = b.constant(number(0));
  const std::string any_shape = b.constant(number(-1));
  b.add("quotient", "Div", {b.placeholder("n", DType::kInt32), zero});
  const auto list_after = [&](const std::string& node) {
    return b.add("", "TensorListFromTensor", {b.constant(ints({1, 2})), any_shape, "^" + node},
                 of_ints);
  };
  b.add("stack", "TensorListStack", {list_after("quotient"), any_shape}, of_ints);
  // No pass reads the first value of the state.
  const Names exits = add_loop(
      b, "loop", {zero, "quotient"}, {b.constant(number(2)), any_shape, list_after(zero)},
      [&](const Names& v) { return b.add("", "Less", {v[0], v[2]}); },
      [&](const Names& v) -> Names {
        return {
            b.add("", "AddV2", {v[0], b.add("", "Const", {"^" + v[0]}, {{"value", number(1)}})}),
            b.add("", "TensorListGetItem", {v[4], v[0], v[3]}, of_ints)};
      });
  b.add("use", "Neg", {exits[1]});
  const Session session = verifying_session(b.build());
  for (const char* fetch : {"stack", "use"}) {
    EXPECT_THAT(error_of([&] { session.run({fetch}, {{"n", number(1)}}); }),
                HasSubstr("node 'quotient'"));
  }
}

TEST_F(Scans, AreLeftToTheRunEvenIfTheyDecideAShape) {
  constexpr int32_t kPasses = INT32_MAX;
  GraphBuilder b;
  const Attrs of_ints = {{"element_dtype", DType::kInt32}};
  const std::string zero = b.constant(number(0));
  const std::string any_shape = b.constant(number(-1));
  const std::string items = b.constant(Tensor::zeros(DType::kInt32, {kPasses, 0}));
  const Names exits = add_loop(
      b, "loop", {zero, zero},
      {b.constant(number(kPasses)), any_shape,
       b.add("", "TensorListFromTensor", {items, any_shape}, of_ints)},
      [&](const Names& v) { return b.add("", "Less", {v[0], v[2]}); },
      [&](const Names& v) -> Names {
        const std::string item = b.add("", "TensorListGetItem", {v[4], v[0], v[3]}, of_ints);
        return {
            b.add("", "AddV2", {v[0], b.add("", "Const", {"^" + v[0]}, {{"value", number(1)}})}),
            b.add("", "AddV2", {v[1], b.add("", "Size", {item})})};
      });
  b.add("y", "Fill", {b.add("", "Pack", {exits[1]}), zero});
  int polls = 0;
  EXPECT_THROW(Session(b.build()).run({"y"}, {}, {.should_stop = [&] { return ++polls > 300; }}),
               Stopped);
}

TEST_F(Scans, StopBetweenTwoPasses) {
  layers[0] = {.inputs = 4, .units = 64};
  Network network(layers, 1, 20'000, /*feeds_count=*/false);
  const Session session(network.builder().build());
  const Tensor x = Tensor::zeros(DType::kFloat32, {1, 20'000, 4});
  int polls = 0;
  EXPECT_THROW(session.run({"y"}, {{"x", x}}, {.should_stop = [&] { return ++polls > 300; }}),
               Stopped);
}

}  // namespace
}  // namespace treadle::test
