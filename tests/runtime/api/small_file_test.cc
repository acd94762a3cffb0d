// In a small file, packed weights take the memory of the constants that they replace.
#include <algorithm>
#include <cstring>
#include <thread>

#include "graph/base/interval.h"
#include "graph/ir/module.h"
#include "tests/support/recurrent.h"

namespace treadle::test {
namespace {

const Tensor* movable_constant(const Node& node) {
  const auto* value = node.attributes.find_as<Literal>("value");
  return value != nullptr && value->values().bytes() >= WeightCache::kLeastEvictedBytes
             ? &value->values()
             : nullptr;
}

// The same graph, with its constants where the reader would have left them.
Graph as_small_file(const Graph& graph) {
  Function main = Module::of(graph).main;
  Tensor file = Tensor::zeros(DType::kUInt8, {int64_t{HugeArena::kSmallTotal} - 1});
  auto* const bytes = static_cast<std::byte*>(file.data());
  int64_t used = 0;
  for (Node& node : main.nodes) {
    const Tensor* values = movable_constant(node);
    if (values == nullptr) continue;
    used = round_up(used, Buffer::kAlignment);
    const Tensor place = file.part({static_cast<int64_t>(values->bytes())}, used);
    std::memcpy(bytes + used, values->data(), values->bytes());
    const Literal moved(Tensor::view(values->dtype(), values->shape(), bytes + used));
    used += place.elements();
    node.attributes = with_attribute(node.attributes, "value", moved);
  }
  const auto cache = std::make_shared<WeightCache>();
  cache->adopt(file.part({used + 1000}), used);
  NameIndex ids(main.nodes);
  return Module::make_graph(std::move(main), std::move(ids), {}, {}, cache);
}

// The names of the constants that no longer lie where they did.
Names overwritten(const Graph& in_file, const Graph& plain) {
  Names names;
  const std::vector<Node>& nodes = Module::of(in_file).main.nodes;
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Tensor* values = movable_constant(nodes[id]);
    if (values && !identical(*values, *movable_constant(Module::of(plain).main.nodes[id]))) {
      names.push_back(nodes[id].name.string());
    }
  }
  return names;
}

// Layers over rows of "x", which use their weights in each of the ways that there are.
struct Layers {
  explicit Layers(std::mt19937& random) : random(random) {
    std::string x = builder.placeholder("x", DType::kFloat32);
    int32_t width = kInputs;
    for (int layer = 0; layer < 6; ++layer) {
      const auto next = static_cast<int32_t>(random_int(random, 33, 130));
      x = builder.add("", "Relu", {add_layer(x, width, next)});
      fetches.push_back(x);
      width = next;
    }
  }

  std::string weights(const Shape& shape) {
    return fetches.emplace_back(builder.constant(random_tensor(random, DType::kFloat32, shape)));
  }
  std::string reshaped(const std::string& x, std::initializer_list<int32_t> shape) {
    return builder.add("", "Reshape", {x, builder.constant(ints(shape))});
  }

  std::string add_layer(const std::string& x, int32_t width, int32_t next) {
    switch (random_int(random, 0, 6)) {
      case 0:
        return builder.add("", "MatMul", {x, weights({next, width})}, {{"transpose_b", true}});
      case 1: {
        const int64_t taps = random_int(random, 1, 2);
        const std::string image = builder.add(
            "", "Conv2D", {reshaped(x, {1, -1, 1, width}), weights({taps, 1, width, next})},
            {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}});
        return reshaped(image, {-1, next});
      }
      case 2: {  // in two forms
        const std::string tied = weights({width, next});
        const std::string back = builder.add(
            "", "MatMul", {builder.add("", "MatMul", {x, tied}), tied}, {{"transpose_b", true}});
        return builder.add("", "MatMul", {back, tied});
      }
      case 3: {  // packed, and then a row as it is
        const std::string both = weights({width, next});
        const std::string product = builder.add("", "MatMul", {x, both});
        return builder.add("", "AddV2", {product, rows_of(both, width - 1, 1)});
      }
      case 4: {  // the whole, and then a part
        const std::string whole = weights({width, 2 * next});
        fetches.push_back(builder.add("", "MatMul", {x, whole}));
        return builder.add("", "MatMul", {x, rows_of(reshaped(whole, {-1, next}), width, width)});
      }
      default: return builder.add("", "MatMul", {x, weights({width, next})});
    }
  }

  std::string rows_of(const std::string& matrix, int32_t first, int32_t count) {
    return builder.add(
        "", "Slice",
        {matrix, builder.constant(ints({first, 0})), builder.constant(ints({count, -1}))});
  }

  static constexpr int32_t kInputs = 64;

  std::mt19937& random;
  GraphBuilder builder;
  Names fetches;
};

TEST(SmallFile, EveryCallGetsWhatItWouldWithoutEviction) {
  std::mt19937 random(1);
  size_t evictions = 0;
  for (int round = 0; round < 40; ++round) {
    Layers layers(random);
    const Graph plain = layers.builder.build();
    const Graph in_file = as_small_file(plain);
    for (int call = 0; call < 6; ++call) {
      const int64_t rows = std::array{1, 3, 20, 700}[random_int(random, 0, 3)];
      const Tensor x = random_tensor(random, DType::kFloat32, {rows, Layers::kInputs});
      Names fetches{layers.fetches[random_int(random, 0, std::ssize(layers.fetches) - 1)]};
      if (call % 3 == 0) fetches = {layers.fetches.back()};
      if (call == 5) fetches = layers.fetches;
      const std::vector<Tensor> got = Session(in_file).run(fetches, {{"x", x}});
      const std::vector<Tensor> want = Session(plain).run(fetches, {{"x", x}});
      for (size_t i = 0; i < want.size(); ++i) {
        ASSERT_TRUE(identical(got[i], want[i])) << "round " << round << ", call " << call;
      }
    }
    evictions += overwritten(in_file, plain).size();
  }
  EXPECT_GT(evictions, 40);
}

TEST(SmallFile, CallersMayRaceToPackAndToRead) {
  std::mt19937 random(2);
  const Tensor x = random_tensor(random, DType::kFloat32, {20, Layers::kInputs});
  for (int round = 0; round < 10; ++round) {
    Layers layers(random);
    const Graph plain = layers.builder.build();
    const Graph in_file = as_small_file(plain);
    const std::array<Names, 4> fetches = {
        {{layers.fetches.back()}, {layers.fetches.back()}, {layers.fetches[0]}, layers.fetches}};
    std::array<std::vector<Tensor>, 4> got;
    std::array<std::jthread, 4> callers;
    for (int i = 0; i < 4; ++i) {
      callers[i] = std::jthread([&, i] { got[i] = Session(in_file).run(fetches[i], {{"x", x}}); });
    }
    for (int i = 0; i < 4; ++i) {
      callers[i].join();
      EXPECT_TRUE(identical(got[i].back(), Session(plain).run(fetches[i], {{"x", x}}).back()));
    }
  }
}

TEST(SmallFile, RecurrentWeightsArePackedWhereTheyLie) {
  const auto gated = [](GraphBuilder& b, const Pass& pass) -> Names {
    const std::string sum = b.add("", "AddV2",
                                  {b.add("", "MatMul", {pass.item, pass.kernel}),
                                   b.add("", "MatMul", {pass.state, pass.recurrent})});
    const std::string gates =
        b.add("", "Split", {b.constant(number(1)), sum}, {{"num_split", int64_t{2}}});
    return {b.add("", "Mul", {b.add("", "Sigmoid", {gates}), b.add("", "Tanh", {gates + ":1"})}),
            pass.other};
  };
  std::mt19937 random(3);
  Network network({{.inputs = 3, .units = 192, .gates = 2, .body = gated}}, 1, 6, false);
  const Graph plain = network.builder().build();
  const Graph in_file = as_small_file(plain);
  const Tensor x = random_tensor(random, DType::kFloat32, {1, 6, 3});
  const Tensor got = Session(in_file).run({"0/result"}, {{"x", x}})[0];
  // The file has no room for them, so they can have changed only in place.
  const Graph unused = network.builder().build();
  const Names moved = overwritten(in_file, unused);
  ASSERT_THAT(moved,
              testing::Contains(testing::ResultOf(
                  [&](const std::string& name) { return Session(unused).run({name})[0].shape(); },
                  Shape{192, 384})));
  EXPECT_TRUE(identical(got, Session(plain).run({"0/result"}, {{"x", x}})[0]));
  for (const std::string& name : moved) {
    EXPECT_TRUE(identical(Session(in_file).run({name})[0], Session(unused).run({name})[0]));
  }
  EXPECT_TRUE(identical(got, Session(in_file).run({"0/result"}, {{"x", x}})[0]));
}

}  // namespace
}  // namespace treadle::test
