#include <algorithm>
#include <filesystem>
#include <thread>

#include "tests/support/loops.h"
#include "tests/support/probe.h"
#include "tests/support/process.h"
#include "tools/repro/allocator.h"

namespace treadle::test {
namespace {

using namespace repro;

constexpr int64_t kMegabyte = 1 << 20;

// "x" [?, 29] to "Identity", through dense layers with batch norm.
Graph dense_network() {
  GraphBuilder b;
  std::mt19937 random(1);
  const auto weights = [&](const Shape& shape) {
    return b.constant(random_tensor(random, DType::kFloat32, shape));
  };
  std::string last = b.placeholder("x", DType::kFloat32, {-1, 29});
  int64_t width = 29;
  for (const int64_t next : {64, 32, 2}) {
    last = b.add("", "MatMul", {last, weights({std::exchange(width, next), next})});
    last = b.add("", "Mul", {last, b.add("", "Rsqrt", {b.add("", "Abs", {weights({next})})})});
    last = b.add("", "Elu", {b.add("", "BiasAdd", {last, weights({next})})});
  }
  b.add("Identity", "Softmax", {last});
  return b.build();
}

Tensor batch_of(int64_t size) { return Tensor::zeros(DType::kFloat32, {size, 29}); }

int64_t allocations_when_warm(const PreparedCall& call, const Tensor& input) {
  std::array<Tensor, 1> outputs;
  for (int warm = 0; warm < 3; ++warm) call({&input, 1}, outputs);
  const int64_t before = allocations().made;
  for (int i = 0; i < 100; ++i) call({&input, 1}, outputs);
  return allocations().made - before;
}

TEST(WarmCall, AllocatesNothing) {
  const ScopedNumThreads budget(4);
  const auto call = Session(dense_network()).prepare({"Identity"}, {"x"});
  EXPECT_EQ(allocations_when_warm(call, batch_of(1)), 0);
  EXPECT_EQ(allocations_when_warm(call, batch_of(7)), 0);
}

TEST(WarmCall, OfEmtfAllocatesNothing) {
  const std::filesystem::path path = TREADLE_SHARED_CASES "/models/emtf/graph.pb";
  if (!exists(path)) GTEST_SKIP() << "the shared cases are not beside this checkout";
  const ScopedNumThreads budget(4);
  const auto call = Session(Graph::load(path)).prepare({"Identity"}, {"input1"});
  EXPECT_EQ(allocations_when_warm(call, batch_of(1)), 0);
}

TEST(WarmCall, OfASplitBatchAllocatesNothing) {
  const ScopedNumThreads budget(1);
  GraphBuilder b;
  b.add("y", "Softmax", {b.add("", "Softmax", {b.placeholder("x", DType::kFloat32)})});
  constexpr Tuning kSplit{.split_every_batch = true};
  const Session session(b.build(), {.tuning = &kSplit});
  const Tensor x = Tensor::zeros(DType::kFloat32, {3, 8, 8});
  Trace trace;
  session.run({"y"}, {{"x", x}}, {.trace = &trace});
  ASSERT_EQ(trace.events.back().images, 3);
  EXPECT_EQ(allocations_when_warm(session.prepare({"y"}, {"x"}), x), 0);
}

TEST(WarmCall, OfALoopAllocatesNothingPerPass) {
  const ScopedNumThreads budget(1);
  const auto call = Session(recurrent_graph()).prepare({"states"}, {"rows"});
  const auto rows = [](int64_t count) { return Tensor::zeros(DType::kFloat32, {count, 1, 4}); };
  const int64_t short_loop = allocations_when_warm(call, rows(2));
  EXPECT_LE(allocations_when_warm(call, rows(2000)), short_loop);
}

TEST(Memory, StaysBoundedOverManyBatchSizes) {
#ifdef TREADLE_EMULATED
  constexpr int kCalls = 300;  // emulated vectors are hundreds of times slower
#else
  constexpr int kCalls = 10'000;
#endif
  const Probing probing(2);
  const int64_t before = allocations().live_bytes;
  const auto call = SharingSession(dense_network()).prepare({"Identity"}, {"x"});
  const Tensor all = batch_of(1000);
  std::array<Tensor, 1> outputs;
  std::mt19937 random(1);
  for (int i = 0; i < kCalls; ++i) {
    call(std::array{all.part({random_int(random, 1, 1000), 29})}, outputs);
    ASSERT_LT(allocations().live_bytes - before, 12 * kMegabyte) << "call " << i;
  }
  EXPECT_TRUE(eventually([] { return count_helpers() == 1; }));
}

TEST(Memory, IsNotSpentOnAPlanForDeclaredShapesThatAreOverTheLimit) {
  constexpr int64_t kLong = 1 << 22;
  GraphBuilder b;
  b.add("resized", "ResizeNearestNeighborGrad",
        {b.placeholder("image", DType::kFloat32, {1, 1, kLong, 1}), b.constant(ints({1, 1}))});
  b.add("diagonal", "Einsum", {b.placeholder("vector", DType::kFloat32, {kMegabyte / 4})},
        {{"equation", std::string("i->ii")}});
  const Session session(b.build(), {.memory_limit = kMegabyte});
  const int64_t before = allocations().live_bytes;
  const auto resized = session.prepare({"resized"}, {"image"});
  const auto diagonal = session.prepare({"diagonal"}, {"vector"});
  EXPECT_LT(allocations().live_bytes - before, kMegabyte);
}

// Measures what has been allocated since it was made.
class Growth {
 public:
  int64_t bytes() const { return allocations().live_bytes - before_; }

 private:
  int64_t before_ = allocations().live_bytes;
};

constexpr int64_t kLimit = 8 * kMegabyte;
constexpr int64_t kUncounted = kMegabyte / 2;  // the compiled graph, and the run states

// Sums over what kernels with tables make of "x" [1, 1, ?, 1].
Graph windows() {
  GraphBuilder b;
  b.placeholder("x", DType::kFloat32);
  const Attrs pairs = {
      {"ksize", Ints{1, 1, 2, 1}}, {"strides", Ints{1, 1, 1, 1}}, {"padding", std::string("SAME")}};
  const std::string shape = b.add("", "Shape", {"x"});
  const std::string size = b.add("", "Gather", {shape, b.constant(ints({1, 2}))});
  const auto sum = [&](const std::string& name, const std::string& value) {
    b.add(name, "Sum", {value, b.constant(ints({0, 1, 2, 3}))});
  };
  sum("pool", b.add("", "MaxPool", {"x"}, pairs));
  sum("pool_gradient", b.add("", "AvgPoolGrad", {shape, "x"}, pairs));
  sum("resize", b.add("", "ResizeBilinear", {"x", size}));
  sum("resize_gradient", b.add("", "ResizeNearestNeighborGrad", {"x", size}));
  return b.build();
}

TEST(Memory, OfPlansTablesIsBoundedOverManyLengths) {
  const Tensor all = Tensor::zeros(DType::kFloat32, {101'000});
  for (const std::string fetch : {"pool", "pool_gradient", "resize", "resize_gradient"}) {
    for (const size_t limit : {kLimit, int64_t{0}}) {
      const Session session(windows(), {.memory_limit = limit});
      const Growth growth;
      for (int64_t i = 0; i < 30; ++i) {
        session.run({fetch}, {{"x", all.part({1, 1, 100'000 + i, 1})}});
        ASSERT_LT(growth.bytes(), limit > 0 ? kLimit + kUncounted : 40 * kMegabyte) << fetch;
      }
    }
  }
}

TEST(Memory, OfTablesGivesWayToARunThatNeedsTheWholeLimit) {
  GraphBuilder b;
  b.add("resized", "ResizeBilinear",
        {b.placeholder("x", DType::kFloat32), b.constant(ints({1, 200'000}))});
  b.add("negated", "Neg", {"x"});
  const Session session(b.build(), {.memory_limit = kLimit});
  const Tensor all = Tensor::zeros(DType::kFloat32, {kLimit / 4 * 15 / 16});
  const Growth growth;
  session.run({"resized"}, {{"x", all.part({1, 1, 300'000, 1})}});
  EXPECT_GT(growth.bytes(), kLimit / 4);
  const std::vector<Tensor> negated = session.run({"negated"}, {{"x", all}});
  EXPECT_LT(growth.bytes(), kLimit + kUncounted);
}

TEST(Memory, OfCallsThatTheSessionHasForgottenIsBounded) {
  GraphBuilder b;
  std::string last = b.placeholder("x", DType::kFloat32);
  for (int i = 0; i < 200; ++i) last = b.add("", "Identity", {last});
  Names fetches(300);
  for (std::string& fetch : fetches) fetch = b.add("", "Neg", {last});
  const Session session(b.build(), {.memory_limit = kMegabyte});
  const auto run = [&](const std::string& fetch) {
    session.run({fetch}, {{"x", floats({}, {1})}});
  };
  std::for_each(fetches.begin(), fetches.begin() + 40, run);  // more than it remembers
  const Growth growth;
  std::for_each(fetches.begin() + 40, fetches.end(), run);
  EXPECT_LT(growth.bytes(), kMegabyte);
}

// Three passes of `step` over `value`.
std::string add_thrice(GraphBuilder& b, const std::string& frame, const std::string& value,
                       const std::function<std::string(const std::string&)>& step) {
  return add_loop(
      b, frame, {b.constant(number(0)), value}, {b.constant(number(3)), b.constant(number(1))},
      [&](const Names& v) { return b.add("", "Less", {v[0], v[2]}); },
      [&](const Names& v) -> Names { return {b.add("", "AddV2", {v[0], v[3]}), step(v[1])}; })[1];
}

// Ten rounds of something on "x", a vector of zeros, and then "y", the least of what they give.
struct Rounds {
  std::string plus(const std::string& value, float term) {
    return b.add("", "AddV2", {value, b.constant(floats({}, {term}))});
  }
  std::string least(const std::string& value) { return b.add("", "Min", {value, axis}); }
  std::string frame() { return "loop" + std::to_string(frames++); }

  // These three add 3.
  std::string loop(const std::string& value) {
    return add_thrice(b, frame(), value, [&](const std::string& v) { return plus(v, 1); });
  }
  std::string branch(const std::string& value) {
    const std::string negative = b.add("", "Less", {least(value), b.constant(floats({}, {0}))});
    const std::string side = b.add("", "Switch", {value, negative});
    return b.add("", "Merge", {plus(side, 3), side + ":1"});
  }
  std::string map(const std::string& value) {  // as tf.map_fn does, on 96 rows
    const Attrs of_floats = {{"element_dtype", DType::kFloat32}};
    const std::string any = b.constant(number(-1));
    const std::string length = b.constant(number(96));
    const std::string rows = b.add("", "Reshape", {value, b.constant(ints({96, -1}))});
    const Names exits = add_loop(
        b, frame(),
        {b.constant(number(0)), b.add("", "TensorListReserve", {any, length}, of_floats)},
        {length, b.constant(number(1)), any,
         b.add("", "TensorListFromTensor", {rows, any}, of_floats)},
        [&](const Names& v) { return b.add("", "Less", {v[0], v[2]}); },
        [&](const Names& v) -> Names {
          const std::string row = b.add("", "TensorListGetItem", {v[5], v[0], v[4]}, of_floats);
          return {b.add("", "AddV2", {v[0], v[3]}),
                  b.add("", "TensorListSetItem", {v[1], v[0], plus(row, 3)}, of_floats)};
        });
    return b.add(
        "", "Reshape",
        {b.add("", "TensorListStack", {exits[1], any}, of_floats), b.constant(ints({-1}))});
  }

  using Round = std::function<std::string(Rounds&, const std::string& last)>;

  // The first round is given `first`: "x" or "zero".
  static Graph of(const std::string& first, const Round& round) {
    Rounds r;
    r.b.placeholder("x", DType::kFloat32);
    r.b.add("zero", "Identity", {r.b.constant(floats({1}, {0}))});
    std::string last = first;
    for (int i = 0; i < 10; ++i) last = round(r, last);
    r.b.add("y", "Min", {r.b.add("", "Reshape", {last, r.b.constant(ints({-1}))}), r.axis});
    return r.b.build();
  }

  GraphBuilder b;
  std::string axis = b.constant(ints({0}));
  int frames = 0;
};

Graph ten_loops() { return Rounds::of("x", &Rounds::loop); }

// "x" has 3 MB, so the limit has room for two such tensors and no third.
void expect_the_memory_of_one_round(const Graph& graph, float want, size_t limit = kLimit) {
  const Tensor x = Tensor::zeros(DType::kFloat32, {3 * kMegabyte / 4});
  for (const int threads : {1, 2}) {
    const ScopedNumThreads budget(threads);
    const Session session(graph, {.memory_limit = limit});
    for (int run = 0; run < 2; ++run) {
      EXPECT_TRUE(identical(session.run({"y"}, {{"x", x}})[0], floats({}, {want})));
    }
  }
}

TEST(Memory, OfLoopsInARowIsThatOfOne) {
  expect_the_memory_of_one_round(ten_loops(), 30);
  const Tensor x = Tensor::zeros(DType::kFloat32, {3 * kMegabyte / 4});
  const Session unlimited(ten_loops());
  const Growth growth;
  unlimited.run({"y"}, {{"x", x}});
  EXPECT_LT(growth.bytes(), kLimit);
}

TEST(Memory, OfWhatAStageHasReadIsFreeBeforeItsLoop) {
  const auto between = [](Rounds& r, const std::string& x) { return r.plus(r.loop(x), 1); };
  expect_the_memory_of_one_round(Rounds::of("x", between), 40);
  const auto through_a_scalar = [](Rounds& r, const std::string& t) {
    return r.least(r.loop(r.b.add("", "AddV2", {"x", t})));
  };
  expect_the_memory_of_one_round(Rounds::of("zero", through_a_scalar), 30);
  expect_the_memory_of_one_round(Rounds::of("x", &Rounds::map), 30);
}

TEST(Memory, OfIndependentLoopsOrBranchesIsThatOfOne) {
  for (const Rounds::Round inner : {&Rounds::loop, &Rounds::branch, &Rounds::map}) {
    for (const bool own_input : {false, true}) {
      const auto round = [&](Rounds& r, const std::string& sum) {
        return r.b.add("", "AddV2", {sum, r.least(inner(r, own_input ? r.plus("x", 1) : "x"))});
      };
      expect_the_memory_of_one_round(Rounds::of("zero", round), own_input ? 40 : 30);
    }
  }
}

// A round needs its input, its output, and twice their size for the indices and the kernel's
// offsets.
TEST(Memory, OfMasksInARowIsThatOfOne) {
  const auto mask = [](Rounds& r, const std::string& x) {
    const std::string kept = r.b.add("", "Less", {x, r.b.constant(floats({}, {1}))});
    const std::string indices =
        r.b.add("", "Reshape", {r.b.add("", "Where", {kept}), r.b.constant(ints({-1}))});
    return r.b.add("", "Gather", {x, indices});
  };
  expect_the_memory_of_one_round(Rounds::of("x", mask), 0, 20 * kMegabyte);
}

TEST(Memory, OfWhatARunHoldsAtOnceIsSummed) {
  const Session session(ten_loops(), {.memory_limit = kLimit});
  const auto run = [&](int64_t bytes) {
    return session.run({"y"}, {{"x", Tensor::zeros(DType::kFloat32, {bytes / 4})}})[0];
  };
  EXPECT_THAT(error_of([&] { run(5 * kMegabyte); }), testing::HasSubstr("memory limit"));
  EXPECT_TRUE(identical(run(3 * kMegabyte), floats({}, {30})));
}

// A call that holds 5 MB while it asks for its result's memory.
struct HeldCall {
  static Graph graph() {
    GraphBuilder b;
    const std::string axis = b.constant(ints({0}));
    b.add("y", "Sum", {b.add("", "ReverseV2", {b.placeholder("x", DType::kFloat32), axis}), axis});
    return b.build();
  }

  void run(const std::function<void()>& meanwhile = [] {}) const {
    float result = 1;
    call.run_into({&x, 1}, [&](int, DType, const Shape&) {
      meanwhile();
      return &result;
    });
    EXPECT_EQ(result, 0);
  }

  const Session session{graph(), {.memory_limit = kLimit}};
  const PreparedCall call = session.prepare({"y"}, {"x"});
  const Tensor x = Tensor::zeros(DType::kFloat32, {5 * kMegabyte / 4});
};

TEST(Memory, IsSummedOverConcurrentCallers) {
  const HeldCall held;
  held.run([&] {
    std::jthread([&] {
      EXPECT_THAT(error_of([&] { held.run(); }), testing::HasSubstr("other runs hold"));
    }).join();
  });
  std::jthread([&] { held.run(); }).join();  // with the other's state, or its memory
}

TEST(Memory, ThatAParentHoldsDoesNotCountInAForkedChild) {
  TREADLE_SKIP_UNLESS_NATIVE();
  const HeldCall held;
  held.run();
  EXPECT_TRUE(passes_in_child([&] { held.run(); }));
}

TEST(Memory, OfDroppedResultsIsUsedAgainAndGivesWay) {
  const HeldCall held;
  const Growth growth;
  const Tensor x = held.x;
  Tensor result;
  const auto allocate = [&](int, DType dtype, const Shape& shape) {
    return (result = held.session.allocate(dtype, shape)).data();
  };
  held.session.prepare({"x"}, {"x"}).run_into({&x, 1}, allocate);
  const void* first = std::exchange(result, {}).data();
  EXPECT_GT(growth.bytes(), 4 * kMegabyte);
  EXPECT_EQ(held.session.allocate(x.dtype(), x.shape()).data(), first);
  held.run();
  EXPECT_LT(growth.bytes(), kLimit);
}

TEST(Memory, OfOneHugeBatchComesBack) {
  const ScopedNumThreads budget(2);
  const int64_t before = allocations().live_bytes;
  const auto held = [&] { return allocations().live_bytes - before; };
  // Each row needs the mean of all, so the activations have to be whole.
  GraphBuilder b;
  b.add("squares", "Square", {b.placeholder("x", DType::kFloat32)});
  const std::string wide = b.add("", "Tile", {"squares", b.constant(ints({1, 2}))});
  const std::string centred =
      b.add("", "Sub", {wide, b.add("", "Mean", {wide, b.constant(ints({0}))})});
  b.add("Identity", "Max", {centred, b.constant(ints({1}))});
  std::optional<Session> session(b.build());
  const auto run = [&](int64_t batch) { session->run({"Identity"}, {{"x", batch_of(batch)}}); };
  const auto run_small_ones = [&] {
    for (int i = 0; i < 100; ++i) run(1);
  };

  run(100'000);
  EXPECT_GT(held(), 20 * kMegabyte);
  run_small_ones();
  EXPECT_TRUE(eventually([&] { return held() < kMegabyte; }));

  // Also from a thread that never calls again.
  std::stop_source busy;
  std::jthread other([&] {
    while (!busy.stop_requested()) run(100'000);
  });
  for (int i = 0; i < 3; ++i) run(100'000);
  busy.request_stop();
  other.join();
  run_small_ones();
  run_small_ones();
  EXPECT_TRUE(eventually([&] { return held() < kMegabyte; }));

  run(100'000);
  session.reset();
  EXPECT_TRUE(eventually([&] { return held() < kMegabyte / 16; }));
}

}  // namespace
}  // namespace treadle::test
