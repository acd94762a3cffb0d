#include <fmt/format.h>

#include "kernels/work/work.h"
#include "tests/device/simulation.h"
#include "tests/support/loops.h"

namespace treadle::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class Placing : public OnDevice {
 protected:
  Placing() { builder.placeholder("x", DType::kFloat32); }

  // It also checks that a run gives what the CPU gives.
  Placement place(const std::vector<std::string>& fetches) {
    const Graph graph = builder.build();
    const Session::Feeds feeds = {{"x", random_tensor(random, DType::kFloat32, {4, 4})}};
    const std::vector<Tensor> want = Session(graph).run(fetches, feeds);
    const std::vector<Tensor> got = on_device(graph).run(fetches, feeds);
    for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(near(got[i], want[i]));
    return placement_of(graph, "cuda", fetches, feeds);
  }

  GraphBuilder builder;
};

// As in "y+fused".
Names steps_on(const Placement& placement, const std::string& device) {
  Names names;
  for (const Placement::Step& step : placement.steps) {
    if (step.device != device) continue;
    names.push_back(step.node);
    for (const std::string& fused : step.fused) names.back() += "+" + fused;
  }
  return names;
}

Names copies(const Placement& placement) {
  Names names;
  for (const auto& [node, to, bytes] : placement.copies) {
    names.push_back(fmt::format("{} to {}", node, to));
  }
  return names;
}

TEST_F(Placing, CopiesOnlyAtTheBordersAndNothingTwice) {
  builder.add("a", "MatMul", {"x", "x"});
  builder.add("b", "MatMul", {"a", "x"});
  builder.add("lacked", "Probe", {"b"});
  builder.add("c", "MatMul", {"lacked", "a"});
  builder.add("y", "MatMul", {"c", "x"});
  const Placement placement = place({"y"});
  EXPECT_THAT(steps_on(placement, "cpu"), ElementsAre("lacked"));
  EXPECT_THAT(copies(placement),
              ElementsAre("x to cuda:0", "b to cpu", "lacked to cuda:0", "y to cpu"));
  EXPECT_EQ(take_count("upload"), 2);
  EXPECT_EQ(take_count("download"), 2);
}

TEST_F(Placing, MapsMergeOnTheDeviceButAreNoEpilogue) {
  builder.add("product", "MatMul", {"x", "x"});
  builder.add("sum", "AddV2", {"product", "x"});
  builder.add("y", "Relu", {"sum"});
  EXPECT_THAT(steps_on(place({"y"}), "cuda:0"), ElementsAre("product", "y+sum"));

  device.refused = uint64_t{1} << Work(work::Matmul()).index();
  const Placement split = place({"y"});
  EXPECT_THAT(steps_on(split, "cpu"), ElementsAre("product"));
  EXPECT_THAT(steps_on(split, "cuda:0"), ElementsAre("y+sum"));

  device.refused = ~uint64_t{0};
  const Placement none = place({"y"});
  EXPECT_THAT(steps_on(none, "cpu"), ElementsAre("product+sum+y"));
  EXPECT_THAT(none.copies, IsEmpty());
}

TEST_F(Placing, ShapeArithmeticStaysOnTheCpuIfTheHostWantsIt) {
  builder.add("count", "Mul", {builder.add("", "Size", {"x"}), builder.constant(ints({2}))});
  builder.add("divisor", "Cast", {"count"}, {{"DstT", DType::kFloat32}});
  builder.add("y", "RealDiv", {"x", "divisor"});
  builder.add("positive", "Less", {"y", "x"});
  builder.add("negative", "LogicalNot", {"positive"});
  const Placement unwanted = place({"negative"});
  EXPECT_THAT(steps_on(unwanted, "cpu"), IsEmpty());
  EXPECT_THAT(copies(unwanted), ElementsAre("x to cuda:0", "negative to cpu"));

  const Placement placement = place({"negative", "count"});
  EXPECT_THAT(steps_on(placement, "cpu"), ElementsAre("count"));
  EXPECT_THAT(copies(placement),
              UnorderedElementsAre("x to cuda:0", "count to cuda:0", "negative to cpu"));
}

TEST_F(Placing, AFormulaTakesInWhatIsBroadcastIfAllItsReadersSeeItAlike) {
  builder.add("scale", "Rsqrt", {builder.constant(floats({4}, {1, 2, 3, 4}))});
  builder.add("shift", "Mul", {"scale", builder.constant(floats({1, 4}, {5, 6, 7, 8}))});
  builder.add("y", "AddV2", {builder.add("scaled", "Mul", {"x", "scale"}), "shift"});
  EXPECT_THAT(steps_on(place({"y"}), "cuda:0"), ElementsAre("y+scale+shift+scaled"));

  builder.add("column", "Reshape", {"scale", builder.constant(ints({4, 1}))});
  builder.add("by_rows", "Mul", {"x", "column"});
  EXPECT_THAT(steps_on(place({"by_rows"}), "cuda:0"), ElementsAre("by_rows+scale"));
  builder.add("both", "Mul", {"by_rows", "scale"});
  EXPECT_THAT(steps_on(place({"both"}), "cuda:0"), ElementsAre("scale", "both+by_rows"));
}

TEST_F(Placing, ControlEdgesAmongTheDevicesStepsMakeNoBorder) {
  builder.add("a", "MatMul", {"x", "x"});
  builder.add("b", "MatMul", {"x", "x"});
  builder.add("y", "MatMul", {"x", "x", "^" + builder.add("", "NoOp", {"^a", "^b"})});
  EXPECT_THAT(steps_on(place({"y"}), "cuda:0"), ElementsAre("a", "b", "y"));
  EXPECT_EQ(take_count("wait"), 1);
}

TEST_F(Placing, NeedsNoDeviceAndNamesWhatOnlyARunCanPlace) {
  builder.add("state", "Tanh",
              {builder.add("", "GatherNd", {"x", builder.add("", "Where", {"x"})})});
  const Placement placement = placement_of(builder.build(), "cuda:7", {"state"},
                                           {{"x", Tensor::zeros(DType::kFloat32, {3, 1, 4})}});
  EXPECT_EQ(placement.device.name, "cuda:7");
  EXPECT_THAT(placement.undecided, Contains("state"));
  EXPECT_THAT(device.counts, IsEmpty());
}

TEST_F(Placing, RefusesAFeedThatARunWouldRefuse) {
  builder.add("y", "Neg", {builder.placeholder("pair", DType::kFloat32, {2})});
  const auto error = [&](const Tensor& pair) {
    return error_of([&] { placement_of(builder.build(), "cuda", {"y"}, {{"pair", pair}}); });
  };
  EXPECT_THAT(error(Tensor::zeros(DType::kInt32, {2})), HasSubstr("declares float32"));
  EXPECT_THAT(error(Tensor::zeros(DType::kFloat32, {3})), HasSubstr("declares [2]"));
}

TEST_F(Placing, ASessionSaysWhichDeviceItGot) {
  const Graph graph = builder.build();
  EXPECT_EQ(Session(graph).device().name, "cpu");
  EXPECT_EQ(Session(graph, {.device = "cuda:1"}).device().name, "cuda:1");
  const Session automatic(graph, {.device = "auto"});
  EXPECT_EQ(automatic.device().name, "cuda:0");
  EXPECT_EQ(automatic.device().model, "simulated");
  EXPECT_EQ(error_of([&] { Session(graph, {.device = "cuda:2"}); }),
            "device 'cuda:2' is not available: there is no GPU 2, but only 2. To run without it, "
            "use device 'cpu' or 'auto'.");
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:0 ", "cuda:99999999999"}) {
    EXPECT_THAT(error_of([&] { Session(graph, {.device = name}); }), HasSubstr("is not cpu, cuda"));
  }
}

}  // namespace
}  // namespace treadle::test
