#include "runtime/api/call.h"
#include "runtime/compile/planner.h"
#include "runtime/plan/device_plan.h"
#include "tests/device/simulation.h"
#include "tests/support/process.h"

namespace treadle::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::StartsWith;

class Failing : public OnDevice {
 protected:
  void expect_usable(const Session& session) {
    EXPECT_EQ(device.pending, 0);
    EXPECT_TRUE(near(session.run({"y"}, small)[0], Session(session.graph()).run({"y"}, small)[0]));
  }

  const Session::Feeds small = {{"x", random_tensor(random, DType::kFloat32, {2, 16})}};
  const Session::Feeds large = {{"x", random_tensor(random, DType::kFloat32, {4096, 16})}};
};

// From planning to the replay, with and without a trace.
TEST_F(Failing, EachCallOfTheDeviceInTurnGivesItsErrorAndLeavesTheSessionUsable) {
  int64_t call = 0;
  for (bool fired = true; fired; ++call) {
    const Session session = on_device(branching_graph(2, 2));
    device.calls_until_failure = call;
    try {
      Trace trace;
      for (int run = 0; run < 3; ++run) session.run({"y"}, small);
      session.run({"y"}, small, {.trace = &trace});
    } catch (const Error& error) {
      const std::string message = error.what();
      EXPECT_THAT(message, HasSubstr("injected failure"));
      if (message.ends_with("launch") || message.ends_with("make_kernel") ||
          message.ends_with("load")) {
        EXPECT_THAT(message, ContainsRegex("^(input 'x'|node '[^']+' \\([A-Za-z]+\\)): injected"));
      }
    }
    fired = std::exchange(device.calls_until_failure, -1) < 0;
    expect_usable(session);
  }
  EXPECT_GT(call, 100);
}

TEST_F(Failing, AKernelThatFailsLateIsAmongTheStepsThatTheErrorNames) {
  const Session session = on_device(branching_graph(2, 1));
  for (int run = 0; run < 3; ++run) {
    device.kernels_until_failure = run;
    EXPECT_EQ(error_of([&] { session.run({"y"}, small); }),
              "one of the 3 steps from node 'product_0_0' (MatMul) to node 'y' (AddN): injected "
              "failure of a kernel");
    expect_usable(session);
  }
}

TEST_F(Failing, AFaultInTheDataNamesItsNodeAndIsForgottenByTheNextRun) {
  GraphBuilder builder;
  builder.add(
      "rows", "Gather",
      {builder.placeholder("x", DType::kFloat32), builder.placeholder("at", DType::kInt32)});
  builder.add("y", "Tanh", {"rows"});
  const Session session = on_device(builder.build());
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(error_of([&] { session.run({"y"}, {small[0], {"at", ints({0, 2})}}); }),
                StartsWith("node 'rows' (Gather): "));
    EXPECT_NO_THROW(session.run({"y"}, {small[0], {"at", ints({0, 1})}}));
  }
  EXPECT_EQ(take_count("replay"), 3);
}

TEST_F(Failing, LackOfDeviceMemoryIsAnErrorThatNamesTheNode) {
  const Session session = on_device(branching_graph(2, 2));
  device.capacity = 1500;
  EXPECT_THAT(error_of([&] { session.run({"y"}, small); }),
              AllOf(StartsWith("node 'product_"), HasSubstr("the GPU is out of memory")));
  device.capacity = 100'000;
  expect_usable(session);
  EXPECT_THAT(error_of([&] { session.run({"y"}, large); }),
              AllOf(HasSubstr("the GPU is out of memory"), HasSubstr("node 'product_")));
  expect_usable(session);
}

TEST_F(Failing, TheMemoryLimitCoversTheDeviceAndTakesOneStreamBeforeItRefuses) {
  const Graph graph = branching_graph(4, 3);
  on_device(graph).prepare({"y"}, {"x"});
  const size_t weights = device.allocated;
  const size_t result = large[0].second.bytes();
  const auto bytes_with = [&](const SessionOptions& options) {
    const Session session = on_device(graph, options);
    session.run({"y"}, large);
    return device.allocated + device.pinned - weights + result;
  };
  const size_t least = bytes_with({.inter_op = 1});
  EXPECT_GT(bytes_with({}), least);
  EXPECT_EQ(bytes_with({.memory_limit = least}), least);

  const Session session = on_device(graph, {.memory_limit = least - 1});
  EXPECT_THAT(error_of([&] { session.run({"y"}, large); }),
              AllOf(HasSubstr("over the memory limit"), HasSubstr("node 'product_")));
  EXPECT_EQ(device.allocated, weights);
  expect_usable(session);
}

TEST_F(Failing, ARunThatPassesItsDeadlineLeavesNothingQueued) {
  GraphBuilder builder;
  builder.add("slow", "Probe", {builder.placeholder("x", DType::kFloat32)},
              {{"sleep_us", int64_t{200'000}}});
  builder.add("y", "Tanh", {"x"});
  const Session session = on_device(builder.build());
  // The deadline must not pass before the launch, however busy the machine is.
  ASSERT_TRUE(eventually([&] {
    const auto soon = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
    EXPECT_THROW(session.run({"y", "slow"}, small, {.deadline = soon}), Stopped);
    return take_count("launch") == 1;
  }));
  EXPECT_EQ(take_count("download"), 0);
  expect_usable(session);
}

TEST_F(Failing, LongWorkIsQueuedInPartsSoThatItCanBeStopped) {
  GraphBuilder builder;
  std::string last = builder.placeholder("x", DType::kFloat32, {8192, 8192});
  for (int i = 0; i < 3; ++i) last = builder.add("", "MatMul", {last, last});
  const Call call(builder.build(), {last}, {"x"});
  WeightCache weights;
  MemoryAccount memory(SIZE_MAX / 8);
  const PlanRef plan = make_plan(call.stage, call.declared_arguments().value(), true, weights,
                                 memory, target_without_device("cuda"));
  ASSERT_EQ(plan->device->queues.size(), 3);
  EXPECT_TRUE(plan->device->queues[1].uploads.empty());
  EXPECT_TRUE(plan->device->queues[1].downloads.empty());
}

TEST_F(Failing, AForkedChildGetsAClearErrorAndTouchesNothingOfTheDevice) {
  TREADLE_SKIP_UNLESS_NATIVE();
  std::optional<Session> session = on_device(branching_graph(2, 2));
  session->run({"y"}, small);
  EXPECT_TRUE(passes_in_child([&] {
    const size_t allocated = device.allocated;
    device.counts.clear();
    const auto names_the_fork = HasSubstr("the GPU cannot be used after a fork");
    EXPECT_THAT(error_of([&] { session->run({"y"}, small); }), names_the_fork);
    EXPECT_THAT(error_of([&] { session->run({"y"}, large); }), names_the_fork);
    EXPECT_THAT(error_of([&] { on_device(session->graph()); }), names_the_fork);
    session = Session(branching_graph(2, 2), {.device = "auto"});
    EXPECT_THAT(session->device().reason, names_the_fork);
    session->run({"y"}, small);
    EXPECT_TRUE(device.counts.empty());
    EXPECT_EQ(device.allocated, allocated);
  }));
  expect_usable(*session);
}

}  // namespace
}  // namespace treadle::test
