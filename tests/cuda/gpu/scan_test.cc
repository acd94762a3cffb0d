// Recurrent layers, against the CPU's results.
#include <algorithm>

#include "tests/cuda/gpu/gpu_test.h"
#include "tests/support/recurrent.h"

namespace treadle::test {
namespace {

Names gates_of(GraphBuilder& b, const std::string& sums, int64_t count, const Pass& pass) {
  const std::string split = b.add("", "Split", {pass.one, sums}, {{"num_split", count}});
  Names gates;
  for (int64_t i = 0; i < count; ++i) gates.push_back(split + ":" + std::to_string(i));
  return gates;
}

Names lstm(GraphBuilder& b, const Pass& pass) {
  const auto apply = [&](const char* op, const Names& inputs) { return b.add("", op, inputs); };
  const Names z = gates_of(b,
                           apply("AddV2", {apply("MatMul", {pass.item, pass.kernel}),
                                           apply("MatMul", {pass.state, pass.recurrent})}),
                           4, pass);
  const std::string cell =
      apply("AddV2", {apply("Mul", {apply("Sigmoid", {z[1]}), pass.other}),
                      apply("Mul", {apply("Sigmoid", {z[0]}), apply("Tanh", {z[2]})})});
  return {apply("Mul", {apply("Sigmoid", {z[3]}), apply("Tanh", {cell})}), cell};
}

// It keeps its state where a gate says so, as a mask would have it.
Names gru(GraphBuilder& b, const Pass& pass) {
  const auto apply = [&](const char* op, const Names& inputs) { return b.add("", op, inputs); };
  const Names x = gates_of(b, apply("MatMul", {pass.item, pass.kernel}), 3, pass);
  const Names h = gates_of(b, apply("MatMul", {pass.state, pass.recurrent}), 3, pass);
  const std::string reset = apply("Sigmoid", {apply("AddV2", {x[1], h[1]})});
  const std::string next = apply("Tanh", {apply("AddV2", {x[2], apply("Mul", {reset, h[2]})})});
  return {apply("SelectV2", {apply("Less", {x[0], x[1]}), next, pass.state}), h[0]};
}

class Recurrent : public Gpu {
 protected:
  // Returns the number of steps, which are all on the GPU.
  size_t check(const std::vector<Layer>& layers, int32_t batch, int32_t passes) {
    SCOPED_TRACE(testing::Message() << batch << " rows, " << layers[0].units << " units");
    const Graph graph = Network(layers, batch, passes, /*feeds_count=*/false).builder().build();
    const Session::Feeds feeds{{"x", some({batch, passes, layers[0].inputs})}};
    const Names fetches{"y", "0/other"};
    const auto got = Session(graph, options).run(fetches, feeds);
    const auto want = Session(graph).run(fetches, feeds);
    for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(near(got[i], want[i], 2e-5)) << fetches[i];
    const Placement placement = placement_of(graph, "cuda", fetches, feeds);
    for (const Placement::Step& step : placement.steps) EXPECT_EQ(step.device, "cuda:0") << step.op;
    return placement.steps.size();
  }
};

TEST_F(Recurrent, StackedLayersTakeFewerKernelsThanPasses) {
  constexpr int32_t kPasses = 45;
  for (const int32_t batch : {1, 3}) {
    // Their weights fit the registers, or overflow them, or have more columns than a block threads.
    EXPECT_LT(check({{.inputs = 5, .units = 7, .gates = 4, .body = lstm},
                     {.inputs = 7, .units = 130, .gates = 4, .last_only = true, .body = lstm}},
                    batch, kPasses),
              kPasses);
    EXPECT_LT(
        check({{.inputs = 8, .units = 101, .gates = 3, .body = gru}, {.inputs = 101, .units = 1}},
              batch, kPasses),
        kPasses);
  }
}

TEST_F(Recurrent, ACellThatMixesTheRowsOfABatchIsUnrolled) {
  constexpr int32_t kPasses = 24;
  const auto transposes = [](GraphBuilder& b, const Pass& pass) {
    const std::string axes = b.add("", "Const", {"^" + pass.time}, {{"value", ints({1, 0})}});
    const std::string sums = b.add("", "MatMul", {pass.state, pass.recurrent});
    return Names{b.add("", "Sub", {b.add("", "Transpose", {sums, axes}), pass.item}), pass.state};
  };
  const auto spreads_a_row = [](GraphBuilder& b, const Pass& pass) {
    const std::string sums = b.add("", "MatMul", {pass.state, pass.recurrent});
    const std::string rows = b.add("", "Unpack", {sums}, {{"num", int64_t{4}}});
    return Names{b.add("", "Sub", {pass.item, rows + ":1"}), pass.state};
  };
  EXPECT_GT(check({{.body = transposes}}, 4, kPasses), kPasses);
  EXPECT_GT(check({{.body = spreads_a_row}}, 4, kPasses), kPasses);
}

TEST_F(Recurrent, ACellWithManyWeightsIsUnrolled) {
  constexpr int32_t kPasses = 24;
  EXPECT_GT(check({{.units = 600}}, 2, kPasses), kPasses);
}

}  // namespace
}  // namespace treadle::test
