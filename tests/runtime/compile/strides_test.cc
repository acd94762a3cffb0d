// Slices and transposes that are read in place, and parts that are written into their
// concatenation. A tensor that is fetched is dense, so fetching all gives the results to expect.
#include <algorithm>
#include <numeric>

#include "tests/support/ops.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// A node, and the shape of its output.
struct Made {
  std::string name;
  Shape shape;
};

class InPlace : public testing::Test {
 protected:
  int64_t one_of(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_int(random, 0, std::ssize(choices) - 1)];
  }
  std::string weights(const Shape& shape) {
    return builder.constant(random_tensor(random, DType::kFloat32, shape));
  }
  std::string list(const Ints& values) {
    return builder.constant(longs({std::ssize(values)}, values));
  }

  Made add(const Shape& shape, const char* op, const std::vector<std::string>& inputs,
           const Attrs& attributes = {}) {
    return layers.emplace_back(Made{builder.add("", op, inputs, attributes), shape});
  }
  Made feed(const Shape& shape) {
    const std::string name = "x" + std::to_string(feeds.size());
    feeds.emplace_back(name, random_tensor(random, DType::kFloat32, shape));
    return layers.emplace_back(Made{builder.placeholder(name, DType::kFloat32), shape});
  }
  Made map(const char* op, const Made& x) { return add(x.shape, op, {x.name}); }
  Made map(const char* op, const Made& x, const std::string& y) {
    return add(x.shape, op, {x.name, y});
  }
  Made slice(const Made& x, int axis, int64_t begin, int64_t size) {
    Shape shape = x.shape;
    shape.set(axis, size);
    Ints first(shape.rank());
    first[axis] = begin;
    return add(shape, "Slice", {x.name, list(first), list({shape.begin(), shape.end()})});
  }
  Made transpose(const Made& x, const Ints& order) {
    Shape shape;
    for (const int64_t axis : order) shape.push_back(x.shape[static_cast<int>(axis)]);
    return add(shape, "Transpose", {x.name, list(order)});
  }
  Made join(const std::vector<Made>& parts, int axis = 3) {
    Shape shape = parts[0].shape;
    shape.set(axis, 0);
    std::vector<std::string> inputs;
    for (const Made& part : parts) {
      inputs.push_back(part.name);
      shape.set(axis, shape[axis] + part.shape[axis]);
    }
    inputs.push_back(builder.constant(number(axis)));
    return add(shape, "ConcatV2", inputs);
  }
  Made convolve(const Made& x, int64_t taps, int64_t channels) {
    const Shape shape{x.shape[0], x.shape[1], x.shape[2], channels};
    const Attrs attributes = {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}};
    const int64_t kind = taps == 1 || is_plain ? 0 : one_of({0, 0, 1, 2});
    if (kind == 1) {
      return add(x.shape, "DepthwiseConv2dNative", {x.name, weights({taps, taps, x.shape[3], 1})},
                 attributes);
    }
    if (kind == 2) {
      const Tensor sizes = ints({static_cast<int32_t>(shape[0]), static_cast<int32_t>(shape[1]),
                                 static_cast<int32_t>(shape[2]), static_cast<int32_t>(channels)});
      return add(shape, "Conv2DBackpropInput",
                 {builder.constant(sizes), weights({taps, taps, channels, x.shape[3]}), x.name},
                 attributes);
    }
    return add(shape, "Conv2D", {x.name, weights({taps, taps, x.shape[3], channels})}, attributes);
  }
  Made multiply(const Made& a, const Made& b, bool transposes_b) {
    return add({a.shape[0], a.shape[1], a.shape[2], b.shape[transposes_b ? 2 : 3]}, "BatchMatMulV2",
               {a.name, b.name}, {{"adj_y", transposes_b}});
  }

  // Each of q, k and v is [batch, token, head, channel].
  Made attend(const Made& q, const Made& k, const Made& v) {
    const Ints by_head{0, 2, 1, 3};
    const bool turns = !is_plain && one_of({0, 1}) == 1;
    const Made keys = transpose(k, turns ? Ints{0, 2, 3, 1} : by_head);
    const Made scores = map("Tanh", multiply(transpose(q, by_head), keys, !turns));
    return transpose(multiply(scores, transpose(v, by_head), false), by_head);
  }

  // Of the same image as `x`.
  Made any_branch(const Made& x) {
    const int64_t channels = x.shape[3];
    switch (random_int(random, 0, 7)) {
      case 0: return x;
      case 1: return map("Relu", convolve(x, one_of({1, 3}), one_of({8, 32, 64, 72, 144})));
      case 2: return convolve(map("Relu", x), one_of({1, 3}), one_of({32, 80, 128}));
      case 3: return map("Mul", x, map("Sigmoid", x).name);
      case 4:
        return map("Relu", map("AddV2", map("Mul", x, weights({channels})), weights({channels})));
      case 5: return map("AddV2", convolve(x, 1, channels), x.name);
      default: {
        const int64_t size = std::max<int64_t>(channels / one_of({2, 3}), 1);
        const Made first = slice(x, 3, 0, size);
        Made last = slice(x, 3, channels - size, size);
        if (one_of({0, 1, 1}) == 0) return last;
        if (one_of({0, 1, 1}) == 0) return attend(first, last, first);
        return map("AddV2", map("Mul", first, map("Tanh", last).name), weights({size}));
      }
    }
  }

  Made any_layer(const Made& x) {
    const int axis = static_cast<int>(one_of({0, 1, 2}));
    switch (random_int(random, 0, 7)) {
      case 0: {
        Ints order(4);
        std::iota(order.begin(), order.end(), 0);
        std::shuffle(order.begin(), order.end() - one_of({0, 1, 1}), random);
        return transpose(x, order);
      }
      case 1: return slice(x, axis, x.shape[axis] / 3, (x.shape[axis] + 1) / 2);
      case 2: return join({map("Neg", x), map("Abs", x)}, axis);
      case 3: return any_branch(x);
      case 4: return join({x, any_branch(x)});
      default: {
        const Made first = any_branch(x);
        const Made second = any_branch(one_of({0, 1}) == 0 ? x : first);
        return join({first, second, any_branch(x)});
      }
    }
  }

  // The plan's expressions, once its results have been checked.
  std::vector<std::string> checked_plan(const std::vector<std::string>& fetches,
                                        Tuning tuning = {}) {
    const Graph graph = builder.build();
    std::vector<std::string> all = fetches;
    for (const Made& layer : layers) all.push_back(layer.name);
    const auto run = [&](int threads, const std::vector<std::string>& names) {
      const ScopedNumThreads budget(threads);
      return verifying_session(graph, {.tuning = &tuning}).run(names, feeds);
    };
    const std::vector<Tensor> want = run(1, all);
    const std::vector<Tensor> got = run(1, fetches);
    tuning.share_all_work = true;
    const std::vector<Tensor> shared = run(3, fetches);
    for (size_t i = 0; i < fetches.size(); ++i) {
      EXPECT_TRUE(near(got[i], want[i], 1e-3));
      EXPECT_TRUE(identical(shared[i], got[i]));
    }
    std::vector<std::string> plan;
    for (const auto& step : placement_of(graph, "cpu", fetches, feeds).plan) {
      plan.push_back(step.expression);
    }
    return plan;
  }

  void start_again() {
    builder = {};
    layers.clear();
    feeds.clear();
  }

  std::mt19937 random{1};
  bool is_plain = true;  // or else the forms of layers are drawn too
  GraphBuilder builder;
  std::vector<Made> layers;
  Session::Feeds feeds;
};

TEST_F(InPlace, AGateReadsBothHalvesOfItsInputInPlace) {
  const Made x = feed({1, 2, 3, 128});
  const Made y = map("Mul", slice(x, 3, 0, 64), map("Tanh", slice(x, 3, 64, 64)).name);
  EXPECT_THAT(
      checked_plan({y.name}),
      ElementsAre(testing::AllOf(HasSubstr("{pitch=128}"), HasSubstr("{from=64 pitch=128}"))));
}

TEST_F(InPlace, ShortRowsAreStillCopied) {
  const Made y = map("Tanh", slice(feed({1, 2, 3, 8}), 3, 4, 4));
  EXPECT_THAT(checked_plan({y.name}), ElementsAre("copies($0)", "tanh($0)"));
}

TEST_F(InPlace, ASliceThatIsWidenedDoesNotOverwriteItsSource) {
  const Made half = slice(map("Softmax", feed({1, 1, 4096, 128})), 3, 0, 64);
  const Made wide = add(half.shape, "Cast", {half.name}, {{"DstT", DType::kFloat64}});
  const Made y = add({1, 1, 4096}, "Sum", {wide.name, list({3})});
  EXPECT_THAT(checked_plan({y.name}), ElementsAre(HasSubstr("cast(s0{pitch=128})")));
}

TEST_F(InPlace, CopiesOfCopiesAreOne) {
  const Made heads = transpose(slice(feed({2, 40, 7, 90}), 3, 1, 32), {0, 2, 1, 3});
  EXPECT_THAT(checked_plan({transpose(heads, {0, 1, 3, 2}).name}), ElementsAre("copies($0)"));
}

TEST_F(InPlace, ATransposeKeepsItsBlocksAfterAPixelShuffle) {
  const Made image = add({1, 32, 32, 32}, "DepthToSpace", {feed({1, 16, 16, 128}).name},
                         {{"block_size", int64_t{2}}});
  EXPECT_THAT(checked_plan({transpose(image, {0, 3, 1, 2}).name}),
              ElementsAre("copies($0)", "copies($0)"));
}

TEST_F(InPlace, AttentionMovesNoHead) {
  const Made x = feed({1, 20, 4, 96});
  const Made y = attend(slice(x, 3, 0, 32), slice(x, 3, 32, 32), slice(x, 3, 64, 32));
  EXPECT_THAT(checked_plan({y.name}), Each(Not(HasSubstr("copies"))));
}

TEST_F(InPlace, ProductsOfAnySizeReadSlicesAndTransposes) {
  int absorbed = 0;
  const int rounds = 60;
  for (int round = 0; round < rounds; ++round) {
    SCOPED_TRACE(round);
    start_again();
    const int64_t batch = one_of({1, 1, 3});
    const auto operand = [&](int64_t rows, int64_t columns, bool is_turned) {
      if (is_turned) std::swap(rows, columns);
      const Made part = slice(feed({1, rows, batch, columns + one_of({5, 200})}), 3, 3, columns);
      return transpose(part, is_turned ? Ints{0, 2, 3, 1} : Ints{0, 2, 1, 3});
    };
    const int64_t depth = one_of({16, 21, 64, 530});
    const Made a = operand(one_of({2, 5, 37, 130}), depth, false);
    const Made b = operand(depth, one_of({17, 32, 150}), round % 2 == 0);
    const Made y = transpose(multiply(a, b, false), {0, 2, 1, 3});
    absorbed += checked_plan({y.name}).size() == 1 ? 1 : 0;
  }
  EXPECT_GT(absorbed, rounds / 2);
}

TEST_F(InPlace, ADenseBlockGrowsInOneBuffer) {
  Made x = convolve(feed({1, 9, 9, 8}), 3, 64);
  for (int i = 0; i < 3; ++i) x = join({x, convolve(map("Relu", x), 3, 32)});
  const std::vector<std::string> plan = checked_plan({x.name});
  const auto copies_nothing = [](const std::string& step) {
    return step.find("concatenation($0 in place, $1 in place)") != std::string::npos;
  };
  EXPECT_EQ(std::ranges::count_if(plan, copies_nothing), 3);
  EXPECT_THAT(plan, Contains(HasSubstr("into {pitch=160}")));
}

// The verifier would see the short branch overwrite what the long one may still be reading.
TEST_F(InPlace, AHostTakesOnlyMemoryThatAllItsWritersKnowToBeFree) {
  const Made x = feed({1, 9, 9, 32});
  const Made deep = convolve(convolve(convolve(x, 3, 128), 3, 32), 3, 32);
  const Made y = convolve(join({deep, convolve(x, 3, 48)}), 3, 8);
  EXPECT_THAT(checked_plan({y.name}), Contains("concatenation($0 in place, $1 in place)"));
}

TEST_F(InPlace, APartThatIsFedOrThatAWindowReadsIsCopied) {
  const Made x = feed({1, 9, 9, 32});
  const Made first = convolve(x, 3, 32);
  const Made y = join({x, first, convolve(first, 3, 32)});
  EXPECT_THAT(checked_plan({y.name}), Contains("concatenation($0, $1, $2 in place)"));
}

TEST_F(InPlace, RandomNetworksGiveTheDenseResultsWithTheSameBitsAtEveryBudget) {
  is_plain = false;
  int strided = 0;
  const int rounds = 400;
  for (int round = 0; round < rounds && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    start_again();
    Made x = feed(
        {one_of({1, 1, 2}), one_of({1, 6, 13, 56}), one_of({1, 4, 9}), one_of({64, 128, 133})});
    for (int64_t count = random_int(random, 1, 4);
         count > 0 && x.shape.elements() < 50'000 && x.shape[3] < 400; --count) {
      x = any_layer(x);
    }
    std::vector<std::string> fetches = {one_of({0, 1}) == 0 ? x.name : map("Neg", x).name};
    if (one_of({0, 0, 1}) == 1) fetches.push_back(layers[random() % layers.size()].name);
    const std::vector<std::string> plan =
        checked_plan(fetches, {.take_every_shortcut = round % 2 == 0,
                               .make_every_pipeline = round % 3 == 0,
                               .split_every_batch = round % 5 == 0});
    strided +=
        std::ranges::any_of(
            plan, [](const std::string& step) { return step.find("pitch") != std::string::npos; })
            ? 1
            : 0;
  }
  EXPECT_GT(strided, rounds / 2);
}

}  // namespace
}  // namespace treadle::test
