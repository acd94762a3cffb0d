// Loops that read the items of a tensor, and multiply each by the same weights.
#include <algorithm>

#include "tests/support/loops.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

// "sum" adds up item * w over the first "passes" items of "items". With `keeps_list` the body also
// asks for the list's length, so that the loop has to read a real list.
Graph summing_graph(bool keeps_list, const Attrs& product = {}, bool waits = false) {
  GraphBuilder b;
  const Attrs of_floats = {{"element_dtype", DType::kFloat32}};
  b.placeholder("items", DType::kFloat32);
  b.placeholder("w", DType::kFloat32);
  b.placeholder("passes", DType::kInt32);
  const std::string shape = b.constant(ints({-1, 6}));
  std::string list = b.add("list", "TensorListFromTensor", {"items", shape}, of_floats);
  if (waits) list = b.add("", "Identity", {list, "^" + b.add("", "Neg", {"w", "^list"})});
  const Names exits = add_loop(
      b, "loop", {b.constant(number(0)), b.constant(Tensor::scalar(0.0F))},
      {"passes", b.constant(number(1)), shape, "w", list},
      [&](const Names& v) { return b.add("", "Less", {v[0], v[2]}); },
      [&](const Names& v) -> Names {
        const std::string item = b.add("read", "TensorListGetItem", {v[6], v[0], v[4]}, of_floats);
        const std::string length = b.add("", "TensorListLength", {v[6]});
        const std::string step = keeps_list ? b.add("", "Div", {length, length}) : v[3];
        return {b.add("", "AddV2", {v[0], step}),
                b.add("", "AddV2", {v[1], b.add("product", "MatMul", {item, v[5]}, product)})};
      });
  b.add("sum", "Identity", {exits[1]});
  return b.build();
}

class Sequences : public testing::Test {
 protected:
  Tensor run(const Graph& graph, const Tensor& w, int passes, const SessionOptions& options = {}) {
    trace = {};
    return verifying_session(graph, options)
        .run({"sum"}, {{"items", items}, {"w", w}, {"passes", number(passes)}},
             {.trace = &trace})[0];
  }

  // How often the product's node gave a result of this shape.
  int64_t products_of(const Shape& shape) const {
    return std::ranges::count_if(trace.events, [&](const Trace::Event& event) {
      return event.name == "product" && event.shape == shape;
    });
  }

  Tensor draw(const Shape& shape) { return random_tensor(random, DType::kFloat32, shape); }

  std::mt19937 random{1};
  Tensor items = draw({50, 2, 6});
  Trace trace;
};

TEST_F(Sequences, ALoopMayWaitForWhatWaitsForItsList) {
  const Tensor w = draw({6, 9});
  const Tensor want = run(summing_graph(false), w, 5);
  EXPECT_TRUE(identical(run(summing_graph(false, {}, /*waits=*/true), w, 5), want));
}

TEST_F(Sequences, AllItemsAreMultipliedAtOnceInEveryRun) {
  for (const bool transposed : {false, true}) {
    const Attrs attributes = {{"transpose_b", transposed}};
    const Tensor w = draw(transposed ? Shape{9, 6} : Shape{6, 9});
    for (const int passes : {0, 3, 50}) {
      const Tensor want = run(summing_graph(true, attributes), w, passes);
      EXPECT_EQ(products_of({50, 2, 9}), 0);
      EXPECT_TRUE(near(run(summing_graph(false, attributes), w, passes), want));
      EXPECT_EQ(products_of({50, 2, 9}), 1);
    }
  }
}

TEST_F(Sequences, PassesMultiplyForThemselvesWhereAllAtOnceWouldNotDo) {
  const Tensor wide = draw({6, 1000});
  const Tensor want = run(summing_graph(true), wide, 50);
  EXPECT_TRUE(near(run(summing_graph(false), wide, 50, {.memory_limit = 200'000}), want));
  EXPECT_EQ(products_of({50, 2, 1000}), 0);

  const Attrs transposed = {{"transpose_a", true}};
  const Tensor w = draw({2, 9});
  EXPECT_TRUE(near(run(summing_graph(false, transposed), w, 50),
                   run(summing_graph(true, transposed), w, 50)));
}

TEST_F(Sequences, FaultsAreThoseOfTheList) {
  const Graph graph = summing_graph(false);
  const Tensor misfit = draw({7, 9});
  EXPECT_TRUE(identical(run(graph, misfit, 0), Tensor::scalar(0.0F)));
  EXPECT_THAT(error_of([&] { run(graph, misfit, 1); }), HasSubstr("(MatMul): inner sizes differ"));
  EXPECT_THAT(error_of([&] { run(graph, draw({6, 9}), 51); }), HasSubstr("out of range"));
  items = draw({50, 2, 7});
  EXPECT_THAT(error_of([&] { run(graph, misfit, 1); }), HasSubstr("element shape"));
}

}  // namespace
}  // namespace treadle::test
