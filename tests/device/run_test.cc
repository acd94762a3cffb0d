#include <algorithm>
#include <set>
#include <thread>

#include "tests/device/simulation.h"
#include "tests/support/loops.h"
#include "tests/support/process.h"
#include "tests/support/random_graph.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

// Products, maps and copies are the CPU's own kernels there, so the bits are the same.
TEST_F(OnDevice, RandomGraphsGiveTheCpusBitsInAnyOrderAndWithAnyBorders) {
  for (unsigned seed = 0; seed < 80; ++seed) {
    std::optional<Probing> forced;
    if (seed % 4 != 0) forced.emplace(seed % 4);
    random.seed(seed);
    const int64_t size = random_int(random, 1, 30);
    const auto [graph, fetches] = random_graph(random, size, false);
    device.refused = seed % 3 == 0 ? random() : 0;
    device.pins = seed % 7 != 0;
    const Session cpu = verifying_session(graph);
    const Session session = on_device(
        graph, {.inter_op = seed % 5 == 0 ? 1 : 0, .tuning = forced ? &kShareAll : nullptr});
    for (int run = 0; run < 4; ++run) {  // launched, captured, and replayed twice
      device.seed = random();
      const Session::Feeds feeds = {{"x", random_tensor(random, DType::kFloat32, {size, size})}};
      const std::vector<Tensor> want = cpu.run(fetches, feeds);
      const std::vector<Tensor> got = session.run(fetches, feeds);
      for (size_t i = 0; i < want.size(); ++i) {
        ASSERT_TRUE(identical(got[i], want[i])) << "seed " << seed << ", run " << run;
      }
    }
  }
  EXPECT_GT(take_count("wait_for"), 100);
  EXPECT_GT(take_count("replay"), 100);
}

TEST_F(OnDevice, AWarmPlanIsReplayedAndAllocatesNothing) {
  const Graph graph = branching_graph(3, 3);
  const Session session = on_device(graph);
  const auto run = [&](int64_t batch) {
    const Session::Feeds feeds = {{"x", random_tensor(random, DType::kFloat32, {batch, 16})}};
    device.counts.clear();
    EXPECT_TRUE(near(session.run({"y"}, feeds)[0], Session(graph).run({"y"}, feeds)[0]));
  };
  for (const int64_t batch : {5, 50, 5}) {  // the second moves the arena
    run(batch);
    EXPECT_EQ(take_count("capture"), 0);
    run(batch);
    EXPECT_EQ(take_count("capture"), 1);
  }
  for (const int64_t batch : {5, 50, 5}) {
    run(batch);
    EXPECT_EQ(take_count("replay"), 1);
    for (const char* call :
         {"launch", "allocate", "allocate_pinned", "make_kernel", "make_stream", "make_event"}) {
      EXPECT_EQ(take_count(call), 0) << call;
    }
  }
  device.captures = false;
  for (int i = 0; i < 5; ++i) run(7);
  EXPECT_EQ(take_count("capture") + take_count("replay"), 0);
}

TEST_F(OnDevice, WeightsAreUploadedOncePerGraph) {
  const Graph graph = branching_graph(2, 2);
  constexpr int64_t kRow = 16 * sizeof(float);
  on_device(graph).prepare({"y"}, {"x"});
  EXPECT_EQ(take_count("bytes uploaded"), kRow * 16 * 4);
  for (const int64_t batch : {1, 3}) {
    on_device(graph).run({"y"}, {{"x", Tensor::zeros(DType::kFloat32, {batch, 16})}});
    EXPECT_EQ(take_count("bytes uploaded"), batch * kRow);
  }
}

TEST_F(OnDevice, AChainReusesItsBuffers) {
  const Session session = on_device(branching_graph(1, 30));
  session.prepare({"y"}, {"x"});
  const size_t weights = device.allocated;
  const Tensor x = Tensor::zeros(DType::kFloat32, {1000, 16});
  session.run({"y"}, {{"x", x}});
  EXPECT_LT(device.allocated - weights, 3 * x.bytes());
}

TEST_F(OnDevice, TheTraceShowsStepsOnTheirStreamsAndNoThreadStarts) {
  const ScopedNumThreads budget(1);
  const int threads = count_threads();
  for (const int inter_op : {0, 1, 2}) {
    const Session session = on_device(branching_graph(6, 2), {.inter_op = inter_op});
    const Session::Feeds feeds = {{"x", Tensor::zeros(DType::kFloat32, {4, 16})}};
    for (int i = 0; i < 3; ++i) session.run({"y"}, feeds);
    Trace trace;
    const int64_t start = std::chrono::steady_clock::now().time_since_epoch().count();
    session.run({"y"}, feeds, {.trace = &trace});

    std::set<int64_t> streams;
    std::map<std::string, const Trace::Event*> steps;
    Names copies;
    for (const Trace::Event& event : trace.events) {
      EXPECT_THAT(event.thread_name, StartsWith("cuda:0 stream "));
      EXPECT_GE(event.start_ns, start);
      streams.insert(event.thread);
      if (event.kind == Trace::Event::Kind::kCopy) copies.push_back(event.op + " " + event.name);
      if (event.op == "MatMul") steps.emplace(event.name, &event);
    }
    EXPECT_EQ(streams.size(), inter_op == 0 ? 4 : inter_op);
    EXPECT_THAT(copies, ElementsAre("Upload x", "Download y"));
    ASSERT_EQ(steps.size(), 12);
    EXPECT_LE(steps["product_5_0"]->start_ns + steps["product_5_0"]->duration_ns,
              steps["product_5_1"]->start_ns);
    const size_t awaited = steps["product_5_1"]->after.at(0);
    EXPECT_EQ(trace.events[awaited].thread, steps["product_5_1"]->thread);
    EXPECT_THAT(trace.to_json(), testing::HasSubstr(R"("cat":"copy")"));
  }
  EXPECT_EQ(count_threads(), threads);
}

TEST_F(OnDevice, TheCpuWorksBetweenTheLaunchAndTheWait) {
  const ScopedNumThreads budget(1);
  GraphBuilder builder;
  builder.add("fails", "Probe", {builder.placeholder("x", DType::kFloat32)}, {{"fails", true}});
  builder.add("gpu", "MatMul", {"x", "x"});
  const Session session = on_device(builder.build());
  const Tensor x = Tensor::zeros(DType::kFloat32, {4, 4});
  EXPECT_THAT(error_of([&] { session.run({"fails", "gpu"}, {{"x", x}}); }),
              StartsWith("node 'fails' (Probe)"));
  EXPECT_EQ(take_count("launch"), 1);
  EXPECT_EQ(take_count("wait"), 0);
  EXPECT_EQ(device.pending, 0);
}

TEST_F(OnDevice, ConcurrentCallersEachGetTheirOwnResults) {
  const Probing probing(3);
  const auto [graph, fetches] = random_graph(random, 12, false);
  const Session cpu(graph);
  const Session session = on_device(graph, {.tuning = &kShareAll});
  std::vector<std::jthread> callers(4);
  for (unsigned seed = 0; seed < callers.size(); ++seed) {
    callers[seed] = std::jthread([&, seed, &fetches = fetches] {
      std::mt19937 own(seed);
      for (int run = 0; run < 10; ++run) {
        const Session::Feeds feeds = {{"x", random_tensor(own, DType::kFloat32, {12, 12})}};
        EXPECT_TRUE(identical(session.run(fetches, feeds).back(), cpu.run(fetches, feeds).back()));
      }
    });
  }
}

TEST_F(OnDevice, TensorsAreCarriedFromStageToStage) {
  GraphBuilder builder;
  builder.add("square", "MatMul", {builder.placeholder("x", DType::kFloat32), "x"});
  builder.add("where", "Where", {builder.add("", "Less", {"square", "x"})});
  builder.add("y", "Tanh", {builder.add("", "GatherNd", {"square", "where"})});
  const Graph graph = builder.build();
  const Session session = on_device(graph);
  for (int run = 0; run < 8; ++run) {
    const Session::Feeds feeds = {{"x", random_tensor(random, DType::kFloat32, {3, 3})}};
    EXPECT_TRUE(near(session.run({"y"}, feeds)[0], Session(graph).run({"y"}, feeds)[0]));
  }
  EXPECT_GE(take_count("download"), 8 * 3);
}

TEST_F(OnDevice, Tf32IsOffUnlessAskedFor) {
  on_device(branching_graph(1, 1)).prepare({"y"}, {"x"});
  EXPECT_FALSE(device.saw_tf32);
  on_device(branching_graph(1, 1), {.allow_tf32 = true}).prepare({"y"}, {"x"});
  EXPECT_TRUE(device.saw_tf32);
}

}  // namespace
}  // namespace treadle::test
