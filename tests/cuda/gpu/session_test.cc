// Whole runs: streams, replays, callers and memory.
#include <algorithm>
#include <array>
#include <thread>

#include "tests/cuda/gpu/gpu_test.h"
#include "tests/support/process.h"
#include "treadle/threads.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

class GpuSession : public Gpu {
 protected:
  // Branches that each call both libraries, and end in a long fused formula.
  Graph branches() {
    GraphBuilder builder;
    const std::string x = builder.placeholder("x", DType::kFloat32, {-1, 12, 12, 8});
    std::vector<std::string> ends;
    for (int branch = 0; branch < 4; ++branch) {
      std::string y = builder.add({}, "Conv2D", {x, builder.constant(some({2, 3, 8, 8}))},
                                  {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}});
      y = builder.add({}, "BatchMatMulV2",
                      {builder.add({}, "Softmax", {y}), builder.constant(some({8, 8}))});
      for (int link = 0; link < 20; ++link) {
        y = builder.add({}, "Sin", {builder.add({}, "AddV2", {y, builder.constant(some({8}))})});
      }
      ends.push_back(builder.add({}, "Mean", {y, builder.constant(ints({1, 2}))}));
    }
    builder.add("y", "AddN", ends);
    return builder.build();
  }

  static Tensor run(const Session& session, const Tensor& x, const RunOptions& options = {}) {
    return session.run({"y"}, {{"x", x}}, options)[0];
  }

  // The first run launches, the second captures, and the others replay.
  void expect_warm_runs_to_be_right() {
    for (int round = 0; round < 8; ++round) {
      const Tensor x = some({2 + round % 2, 12, 12, 8});
      const Tensor got = run(gpu, x);
      EXPECT_TRUE(near(got, run(cpu, x), 1e-4));
      EXPECT_TRUE(identical(got, run(Session(graph, {.inter_op = 1, .device = "auto"}), x)));
    }
  }

  Graph graph = branches();
  Session cpu{graph};
  Session gpu{graph, {.device = "auto"}};
};

TEST_F(GpuSession, ReplaysGiveTheBitsOfAFirstRunOnOneStream) { expect_warm_runs_to_be_right(); }

TEST_F(GpuSession, WorkThatCannotBeCapturedIsLaunchedAfresh) {
  if (!simulate("failing captures")) GTEST_SKIP() << "only the simulator can make a capture fail";
  expect_warm_runs_to_be_right();
}

TEST_F(GpuSession, SleepsOnceItHasPolledInVain) {
  if (!simulate("slow GPU")) GTEST_SKIP() << "only the simulator can keep a GPU busy at will";
  expect_warm_runs_to_be_right();
}

TEST_F(GpuSession, CopiesFromOrdinaryMemoryIfNoneCanBePinned) {
  if (!simulate("no pinned memory")) GTEST_SKIP() << "only the simulator can refuse to pin";
  expect_warm_runs_to_be_right();
}

TEST_F(GpuSession, TakesItsOwnResultsAsFeedsWithoutTheHost) {
  GraphBuilder builder;
  builder.add("y", "Tanh", {builder.placeholder("x", DType::kFloat32)});
  const Graph first = builder.build();
  const Session source(first, {.device = "cuda"});
  for (int round = 0; round < 4; ++round) {
    const Tensor x = some({2, 12, 12, 8});
    const Tensor between = run(source, x, {.results_on_gpu = true});
    EXPECT_EQ(between.gpu(), 0);
    EXPECT_TRUE(near(run(gpu, between), run(cpu, run(Session(first), x)), 1e-4));
  }
}

TEST_F(GpuSession, ServesCallersAtOnce) {
  std::array<std::jthread, 4> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([this, x = some({2, 12, 12, 8})] {
      const Tensor want = run(cpu, x);
      for (int round = 0; round < 10; ++round) EXPECT_TRUE(near(run(gpu, x), want, 1e-4));
    });
  }
}

TEST_F(GpuSession, ComesAndGoesWhileOthersCapture) {
  std::array<std::jthread, 3> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([this, x = some({1, 12, 12, 8})] {
      const Tensor want = run(cpu, x);
      for (int round = 0; round < 4; ++round) {
        const Session session(graph, {.device = "cuda"});
        for (int call = 0; call < 3; ++call) EXPECT_TRUE(near(run(session, x), want, 1e-4));
      }
    });
  }
}

TEST_F(GpuSession, ReportsTheDriversThreadsAsNotOurs) {
  const ScopedNumThreads budget(1);
  run(gpu, some({2, 12, 12, 8}));
  std::vector<ThreadInfo> drivers = thread_report().threads;
  std::erase_if(drivers, [](const ThreadInfo& thread) { return !thread.name.starts_with("cuda"); });
  EXPECT_FALSE(drivers.empty());
  for (const ThreadInfo& thread : drivers) EXPECT_FALSE(thread.treadle) << thread.name;
  EXPECT_TRUE(eventually(
      [] { return std::ranges::none_of(thread_report().threads, &ThreadInfo::treadle); }));
}

TEST_F(GpuSession, TracesItsSteps) {
  Trace trace;
  run(gpu, some({2, 12, 12, 8}), {.trace = &trace});
  EXPECT_EQ(std::ranges::count(trace.events, "Conv2D", &Trace::Event::op), 4);
  EXPECT_EQ(std::ranges::count(trace.events, "Download", &Trace::Event::op), 1);
}

TEST_F(GpuSession, IsUsableAfterRunningOutOfMemory) {
  GraphBuilder builder;
  const std::string x = builder.placeholder("x", DType::kFloat32);
  const std::string axis = builder.constant(ints({}, {0}));
  std::vector<std::string> controls, sums;
  for (int i = 0; i < 64; ++i) {  // each sum waits for all the squares
    const std::string square = builder.add({}, "MatMul", {x, x}, {{"transpose_b", true}});
    controls.push_back("^" + square);
    sums.push_back(builder.add({}, "Sum", {square, axis, "^squares"}));
  }
  builder.add("squares", "NoOp", controls);
  builder.add("y", "AddN", sums);
  const Session session(builder.build(), {.device = "cuda"});
  EXPECT_THAT(error_of([&] { run(session, some({46000, 1})); }),
              HasSubstr("out of memory"));  // 540 GB
  EXPECT_TRUE(identical(run(session, floats({2, 1}, {1, 2})), floats({2}, {192, 384})));
}

TEST_F(GpuSession, IsRefusedAfterAFork) {
  const Tensor x = some({2, 12, 12, 8});
  run(gpu, x);
  EXPECT_TRUE(
      passes_in_child([&] { EXPECT_THAT(error_of([&] { run(gpu, x); }), HasSubstr("fork")); }));
}

}  // namespace
}  // namespace treadle::test
