// Fails the first allocation, then the second, and so on until none fires.
#include <sys/resource.h>

#include <algorithm>
#include <fstream>

#include "tests/support/host.h"
#include "tests/support/loops.h"
#include "tests/support/probe.h"
#include "tests/support/process.h"
#include "tests/support/training.h"
#include "tools/repro/allocator.h"
#include "treadle/host_arena.h"

namespace treadle::test {
namespace {

using namespace repro;

#ifdef __x86_64__
constexpr bool kTbbAllocatesToEnter = false;
#else
constexpr bool kTbbAllocatesToEnter = true;
#endif

// Two slow branches, one with packed weights, and a shape that depends on data.
constexpr std::string_view kGraph = R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "w" op: "Const" attr { key: "value" value { tensor {
        dtype: DT_FLOAT tensor_shape { dim { size: 2 } dim { size: 2 } } float_val: [1, 2, 3, 4] } } } }
    node { name: "a" op: "Probe" input: "x"
           attr { key: "pieces" value { i: 3 } } attr { key: "sleep_us" value { i: 200 } } }
    node { name: "b" op: "Probe" input: "x" attr { key: "sleep_us" value { i: 200 } } }
    node { name: "c" op: "MatMul" input: "a" input: "w" }
    node { name: "abs" op: "Abs" input: "c" }
    node { name: "d" op: "AddV2" input: "abs" input: "b" }
    node { name: "where" op: "Where" input: "x" }
    node { name: "y" op: "GatherNd" input: "d" input: "where" })";

struct Scenario {
  SessionOptions options{.tuning = &kShareAll};
  std::optional<Session> session;
  const Tensor x = floats({2, 2}, {1, 0, 2, 3});
  const Tensor want = floats({3}, {7, 18, 26});

  // Load, plan and run, with the session of the last attempt if that got so far.
  Tensor compute() {
    if (!session) session.emplace(Graph::parse(std::as_bytes(std::span(kGraph))), options);
    return session->run({"y"}, {{"x", x}})[0];
  }

  // Whether the failure fired. Only the right answer or bad_alloc passes, and the next call works.
  bool attempt(int64_t allocation, Among among = Among::kAll) {
    const int64_t failed = allocations().failed;
    std::optional<Tensor> got;
    fail_allocation_after(allocation, among);
    try {
      got = compute();
    } catch (const std::bad_alloc&) {
      EXPECT_GT(allocations().failed, failed);
    }
    stop_failing_allocations();
    if (got) {
      EXPECT_TRUE(identical(*got, want)) << "allocation " << allocation;
    }
    EXPECT_TRUE(identical(compute(), want)) << "after allocation " << allocation;
    session.reset();
    for (const Sighting& sighting : take_sightings()) {
      helped = helped || sighting.thread != gettid();
    }
    return allocations().failed > failed;
  }

  // And nothing leaks. `settle` returns once no other thread holds anything.
  void attempt_all(const std::function<void()>& settle) {
    for (int warm = 0; warm < 20; ++warm) attempt(INT64_MAX);
    settle();
    const int64_t live = allocations().live;
    int64_t allocation = 0;
    // Threads race, so the count varies a little from one attempt to the next.
    for (int quiet = 0; quiet < 10; ++allocation) quiet = attempt(allocation) ? 0 : quiet + 1;
    // So few are TBB's that the sweep can miss them all. It makes none while the threads that an
    // earlier run called are still on their way.
    for (int i = 0; i < 30; ++i) {
      settle();
      attempt(i % 3, Among::kTbb);
    }
    settle();
    EXPECT_GT(allocation, 100);
    // Where such a failure costs TBB's arena a slot, the arena is in time abandoned for a new one.
    const int64_t abandoned =
        kTbbAllocatesToEnter ? allocations().failed_in_tbb - failed_in_tbb_before : 0;
    EXPECT_TRUE(eventually([&] { return allocations().live <= live + abandoned; }))
        << allocations().live - live << " leaked";
  }

  // Goes on until other threads have helped, and an allocation of TBB's has failed.
  bool has_met_tbb(const std::function<void()>& settle) {
    return eventually([&] {
      settle();
      attempt(0, Among::kTbb);
      return helped && allocations().failed_in_tbb > failed_in_tbb_before;
    });
  }

  bool helped = false;
  const int64_t failed_in_tbb_before = allocations().failed_in_tbb;
};

TEST(AllocationFailure, ReachesTheCallerAtBudgetOne) {
  const Probing probing(1);
  Scenario().attempt_all([] {});
}

TEST(AllocationFailure, ReachesTheCallerAtBudgetsOfFourAndSixtyFour) {
  for (const int budget : {4, 64}) {
    const Probing probing(budget);
    const auto settle = [] { ScopedNumThreads(1); };
    Scenario scenario;
    scenario.attempt_all(settle);
    EXPECT_TRUE(scenario.has_met_tbb(settle));
  }
}

TEST(AllocationFailure, InALaneOfASplitBatchReachesTheCaller) {
  constexpr Tuning kSplit{.share_all_work = true, .split_every_batch = true};
  const Probing probing(4);
  Scenario scenario;
  scenario.options.tuning = &kSplit;
  Trace trace;
  scenario.compute();
  scenario.session->run({"y"}, {{"x", scenario.x}}, {.trace = &trace});
  ASSERT_EQ(std::ranges::count(trace.events, 2, &Trace::Event::images), 1);
  scenario.attempt_all([] { ScopedNumThreads(1); });
}

TEST(AllocationFailure, InAStepOfTrainingLeavesTheVariablesAsTheyWere) {
  const Training training;
  const auto has_values = [](const Session& session, const Session::Feeds& values) {
    return std::ranges::all_of(values, [&](const auto& value) {
      return static_cast<bool>(identical(session.variable(value.first), value.second));
    });
  };
  const Session trained = training.start();
  training.step(trained);
  Session::Feeds next_values = training.first_values;
  for (auto& [name, value] : next_values) value = trained.variable(name);

  for (const int budget : {1, 3}) {
    const ScopedNumThreads threads(budget);
    int64_t allocation = 0;
    for (int quiet = 0; quiet < 5; ++allocation) {
      const Session session = training.start({.tuning = &kShareAll});
      const int64_t failed = allocations().failed;
      bool succeeded = true;
      fail_allocation_after(allocation);
      try {
        training.step(session);
      } catch (const std::bad_alloc&) {
        succeeded = false;
      }
      stop_failing_allocations();
      quiet = allocations().failed > failed ? 0 : quiet + 1;
      ASSERT_TRUE(has_values(session, succeeded ? next_values : training.first_values))
          << allocation;
      if (!succeeded) training.step(session);
      ASSERT_TRUE(has_values(session, next_values)) << allocation;
    }
    EXPECT_GT(allocation, 100);
  }
}

TEST(AllocationFailure, ReachesTheCallerInAHostsArena) {
  Host host(4);
  host.on_every_thread([] {
    if (kTbbAllocatesToEnter && gettid() != getpid()) spare_this_worker();
  });
  const Probing probing(1);
  const int threads = count_threads();
  const auto settle = [&] { host.on_every_thread([] {}); };
  Scenario scenario{{.arena = share_arena(host.arena)}};
  host.arena.execute([&] {
    scenario.attempt_all(settle);
    EXPECT_TRUE(scenario.has_met_tbb(settle));
  });
  EXPECT_EQ(count_threads(), threads);
}

// In a new process each time, so that it also meets what happens only once: making the arena and
// starting the helpers.
TEST(AllocationFailure, ReachesTheCallerOnAFirstRun) {
  TREADLE_SKIP_UNLESS_NATIVE();
  enum Status : uint8_t { kQuiet = 0, kFired = 2, kFiredInTbb };
  int in_tbb = 0;
  for (int allocation = 0, quiet = 0; quiet < 5; ++allocation) {
    const int status = status_of_child([&] {
      const Probing probing(4);
      const int64_t before = allocations().failed_in_tbb;
      Scenario scenario;
      const bool fired = scenario.attempt(allocation);
      EXPECT_TRUE(eventually([&] {
        scenario.attempt(INT64_MAX);
        return scenario.helped || thread_report().refused_starts > 0;
      }));
      return allocations().failed_in_tbb > before ? kFiredInTbb : fired ? kFired : kQuiet;
    });
    ASSERT_THAT(status, testing::AnyOf(kQuiet, kFired, kFiredInTbb)) << "allocation " << allocation;
    quiet = status == kQuiet ? quiet + 1 : 0;
    in_tbb += status == kFiredInTbb ? 1 : 0;
  }
  EXPECT_GT(in_tbb, 5);
}

// Calls `first_use` in new processes that may take no more address space, then a little more, and
// so on. It says whether it had room, which it must have in the end, and not at first.
void under_growing_limits(const std::function<bool()>& first_use) {
  enum Status : uint8_t { kHadRoom = 0, kLackedRoom = 2 };
  std::vector<int> statuses;
  for (rlim_t room = 0; room <= 40 << 20; room += (32 << 10) + room / 16) {
    statuses.push_back(status_of_child([&] {
      rlim_t pages = 0;
      std::ifstream("/proc/self/statm") >> pages;
      const rlimit limit{pages * getpagesize() + room, pages * getpagesize() + room};
      EXPECT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
      try {
        return first_use() ? kHadRoom : kLackedRoom;
      } catch (const std::bad_alloc&) {
        return kLackedRoom;
      }
    }));
    ASSERT_THAT(statuses.back(), testing::AnyOf(kHadRoom, kLackedRoom)) << room << " bytes of room";
  }
  EXPECT_EQ(statuses.front(), kLackedRoom);
  EXPECT_EQ(statuses.back(), kHadRoom);
}

// Death tests come first, before any other has started TBB.
TEST(AddressLimitDeathTest, IsSurvivedByAFirstRun) {
  TREADLE_SKIP_UNLESS_NATIVE();
  under_growing_limits([] {
    const Probing probing(2);
    Scenario scenario;
    EXPECT_TRUE(identical(scenario.compute(), scenario.want));
    return thread_report().helpers_started > 0;
  });
}

TEST(AddressLimitDeathTest, IsSurvivedByAnArenaThatItsHostHasNotUsedYet) {
  TREADLE_SKIP_UNLESS_NATIVE();
  under_growing_limits([] {
    tbb::task_arena arena;
    return share_arena(arena) != nullptr;
  });
}

TEST(AllocationFailure, LeavesALoopUsable) {
  const Graph graph = recurrent_graph();
  std::mt19937 random(1);
  const Session::Feeds feeds = {{"rows", random_tensor(random, DType::kFloat32, {3, 1, 4})}};
  const std::vector<std::string> fetches = {"states"};
  const Tensor want = Session(graph).run(fetches, feeds)[0];
  for (int64_t allocation = 0, failed = -1; allocations().failed > failed; ++allocation) {
    const Session session(graph);
    failed = allocations().failed;
    fail_allocation_after(allocation);
    try {
      session.run(fetches, feeds);
    } catch (const std::bad_alloc&) {
      ASSERT_GT(allocations().failed, failed);
    }
    stop_failing_allocations();
    ASSERT_TRUE(identical(session.run(fetches, feeds)[0], want))
        << "after allocation " << allocation;
  }
}

}  // namespace
}  // namespace treadle::test
