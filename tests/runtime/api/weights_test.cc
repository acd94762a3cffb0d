// A large constant is held once, in its packed form, and comes back whoever else wants it.
#include <sys/mman.h>

#include <algorithm>
#include <thread>

#include "graph/ir/module.h"
#include "kernels/simd/isa.h"
#include "tests/support/loops.h"
#include "treadle/replicate.h"

namespace treadle::test {
namespace {

constexpr int64_t kSide = 400;

class Weights : public testing::Test {
 protected:
  Weights() {
    builder.constant(weights, "w");
    builder.placeholder("x", DType::kFloat32);
    builder.add("y", "MatMul", {"x", "w"});
  }

  // Whether a page in the middle of the graph's own copy of "w" is in memory.
  static bool is_resident(const Graph& graph) {
    const Module& module = Module::of(graph);
    const Node& node = module.main.nodes[module.find("w").node];
    const Tensor& values = node.attributes.find_as<Literal>("value")->values();
    auto* middle = static_cast<std::byte*>(const_cast<void*>(values.data())) + values.bytes() / 2;
    unsigned char present = 0;
    EXPECT_EQ(mincore(middle - reinterpret_cast<uintptr_t>(middle) % getpagesize(), 1, &present),
              0);
    return (present & 1) != 0;
  }

  // The graph, once `fetch` has packed its weights.
  Graph after_packing(const std::string& fetch = "y") {
    Graph graph = builder.build();
    Session(graph).run({fetch}, {{"x", x}});
    EXPECT_FALSE(is_resident(graph)) << fetch;
    return graph;
  }

  std::mt19937 random{1};
  Tensor weights = random_tensor(random, DType::kFloat32, {kSide, kSide + 5});
  Tensor x = random_tensor(random, DType::kFloat32, {16, kSide});
  GraphBuilder builder;
};

TEST_F(Weights, ComeBackFromEachPackedForm) {
  const auto reshaped = [&](const char* input, std::initializer_list<int32_t> shape) {
    return builder.add("", "Reshape", {input, builder.constant(ints(shape))});
  };
  builder.add("transposed", "MatMul", {"x", reshaped("w", {-1, kSide})}, {{"transpose_b", true}});
  builder.add("sparse", "MatMul", {builder.add("", "Relu", {"x"}), "w"});
  builder.add("conv", "Conv2D",
              {reshaped("x", {1, 8, 8, -1}), reshaped("w", {2, 2, kSide / 4, -1})},
              {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}});
  for (const char* fetch : {"y", "transposed", "sparse", "conv"}) {
    const Graph graph = after_packing(fetch);
    EXPECT_TRUE(identical(Session(graph).run({"w"})[0], weights)) << fetch;
    EXPECT_TRUE(is_resident(graph));
  }
}

TEST_F(Weights, StayForAPlanThatReadsThemAsTheyAre) {
  const Session session(builder.build());
  const PreparedCall read = session.prepare({"w"});
  std::array<Tensor, 1> result;
  read({}, result);
  session.run({"y"}, {{"x", x}});
  read({}, result);
  EXPECT_TRUE(identical(result[0], weights));
}

TEST_F(Weights, ComeBackForAShapeALoopAndAReplica) {
  const std::string flat = builder.add("", "Reshape", {"w", builder.constant(ints({-1}))});
  const std::string one = builder.constant(number(1));
  const std::string element = builder.add("", "Gather", {flat, builder.constant(number(80'000))});
  const std::string is_nonzero = builder.add("", "Cast", {element}, {{"DstT", DType::kBool}});
  builder.add("size", "Cast", {is_nonzero}, {{"DstT", DType::kInt32}});
  builder.add("range", "Range", {builder.constant(number(0)), "size", one});
  // The first variable starts as the weights, and the second is given them.
  const Names exits = add_loop(
      builder, "loop", {"w", "x", builder.constant(number(0))}, {"w", one},
      [&](const Names& v) { return builder.add("", "Less", {v[2], v[4]}); },
      [&](const Names& v) -> Names {
        return {builder.add("", "Neg", {v[0]}), v[3], builder.add("", "AddV2", {v[2], v[4]})};
      });
  builder.add("twice", "Neg", {exits[0]});

  EXPECT_TRUE(identical(Session(after_packing()).run({"range"})[0], ints({0})));
  for (const std::string& fetch : {std::string("twice"), exits[1]}) {
    EXPECT_TRUE(identical(Session(after_packing()).run({fetch}, {{"x", x}})[0], weights)) << fetch;
  }
  EXPECT_TRUE(identical(Session(replicate(after_packing(), 2)).run({"1/w"})[0], weights));
}

TEST_F(Weights, AreWholeForCallersThatRaceToPackAndToReadThem) {
  const Tensor want = Session(builder.build()).run({"y"}, {{"x", x}})[0];
  for (int round = 0; round < 10; ++round) {
    const Graph graph = builder.build();
    std::vector<std::jthread> callers;
    callers.reserve(4);
    for (int i = 0; i < 4; ++i) {
      callers.emplace_back([&, reads = i == round % 4] {
        EXPECT_TRUE(identical(Session(graph).run({reads ? "w" : "y"}, {{"x", x}})[0],
                              reads ? weights : want));
      });
    }
  }
}

TEST_F(Weights, AreRoundedToBFloat16OnlyWhereThatIsAskedForAndThere) {
  const Graph graph = builder.build();
  const Tensor exact = Session(graph).run({"y"}, {{"x", x}})[0];
  const Session rounding(graph, {.precision = "bfloat16"});
  const Tensor rounded = rounding.run({"y"}, {{"x", x}})[0];
  EXPECT_EQ(Session(graph).device().precision, "float32");
  EXPECT_EQ(rounding.device().precision, simd::multiplies_bfloat16() ? "bfloat16" : "float32");
  EXPECT_EQ(!identical(rounded, exact), simd::multiplies_bfloat16());
  EXPECT_TRUE(near(rounded, exact, 5e-3));
  EXPECT_THAT(error_of([&] { Session(graph, {.precision = "half"}); }), testing::HasSubstr("half"));
}

}  // namespace
}  // namespace treadle::test
