#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <thread>

#include "runtime/system/thread.h"
#include "tests/support/probe.h"
#include "tests/support/process.h"
#include "tools/repro/task_limit.h"

namespace treadle::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::Field;
using testing::HasSubstr;
using testing::Le;
using testing::StartsWith;

const auto kByHelper = Field(&Sighting::thread_name, StartsWith("treadle-"));

// Waits for such a piece.
bool is_sighted(const testing::Matcher<Sighting>& piece) {
  return eventually([&] { return testing::Value(take_sightings(), Contains(piece)); });
}

void multiply_large_matrices() {
  const Tensor x = Tensor::zeros(DType::kFloat32, {1024, 1024});
  GraphBuilder builder;
  builder.add("y", "MatMul", {builder.placeholder("x", DType::kFloat32), "x"});
  Session(builder.build()).run({"y"}, {{"x", x}});
}

TEST(Budget, TheSystemCountsAtMostNThreads) {
  TREADLE_SKIP_UNLESS_NATIVE();
  for (const int budget : {1, 2, 4}) {
    EXPECT_TRUE(passes_in_child([&] {
      set_num_threads(budget);
      multiply_large_matrices();
      EXPECT_LE(count_threads(), budget);
      EXPECT_GE(count_threads(), std::min(budget, 2));
      // None came and went. One may still be starting.
      EXPECT_TRUE(
          eventually([] { return thread_report().helpers_started == count_threads() - 1; }));
    })) << "budget "
        << budget;
  }
}

TEST(Budget, SmallWorkStartsNoHelper) {
  set_num_threads(1);
  const ScopedNumThreads budget(8);
  const int64_t started = thread_report().helpers_started;
  EXPECT_TRUE(fan_is_right(Session(fan_of_probes(8, {{"cost", 100.0F}})), 8));
  EXPECT_EQ(thread_report().helpers_started, started);
}

TEST(Budget, TheFirstHelperWaitsUntilRunsHaveCostAsMuchAsItsSetup) {
  TREADLE_SKIP_UNLESS_NATIVE();
  EXPECT_TRUE(passes_in_child([] {
    set_num_threads(2);
    const Session session(fan_of_probes(2, {{"cost", 300'000.0F}}));
    for (int run = 0; run < 3; ++run) EXPECT_TRUE(fan_is_right(session, 2));
    EXPECT_EQ(thread_report().helpers_started, 0);
    EXPECT_TRUE(fan_is_right(session, 2));
    EXPECT_EQ(thread_report().helpers_started, 1);
  }));
}

TEST(Budget, OnlyLongWorkTakesMoreThreadsThanCpus) {
  set_num_threads(1);
  const int cpus = process_cpus();
  const ScopedNumThreads budget(cpus + 3);
  const auto run = [&](float cost, int64_t meet) {
    take_sightings();
    const Attrs probe = {
        {"cost", cost}, {"pieces", int64_t{cpus} * 8}, {"meet", meet}, {"sleep_us", int64_t{500}}};
    EXPECT_TRUE(fan_is_right(Session(fan_of_probes(1, probe)), 1));
    return std::ranges::max(take_sightings(), {}, &Sighting::at_once).at_once;
  };
  EXPECT_EQ(run(3e6, cpus), cpus);
  EXPECT_EQ(run(1e10, cpus + 3), cpus + 3);
}

TEST(Budget, AScopeRestoresWhatWasSetBefore) {
  set_num_threads(0);
  const ThreadReport detected = thread_report();
  {
    const ScopedNumThreads outer(37);
    {
      const ScopedNumThreads inner(5);
      EXPECT_EQ(treadle_get_num_threads(), 5);
    }
    EXPECT_THROW(set_num_threads(-1), Error);
    EXPECT_EQ(get_num_threads(), 37);
    EXPECT_EQ(get_explicit_num_threads(), 37);
    EXPECT_EQ(thread_report().decided_by, "set_num_threads");
  }
  EXPECT_EQ(get_num_threads(), detected.budget);
  EXPECT_EQ(get_explicit_num_threads(), 0);
  EXPECT_EQ(thread_report().decided_by, detected.decided_by);
}

TEST(Budget, IdleHelpersOverANewBudgetAreGoneAtOnce) {
  const Probing probing(6);
  const SharingSession session(fan_of_probes(6, {{"meet", int64_t{6}}}));
  for (const int budget : {3, 1, 2}) {
    set_num_threads(6);
    take_sightings();
    ASSERT_TRUE(fan_is_right(session, 6));
    EXPECT_EQ(count_helpers(), 5);
    set_num_threads(budget);
    EXPECT_EQ(count_helpers(), budget - 1);
    EXPECT_EQ(std::ranges::count(thread_report().threads, true, &ThreadInfo::treadle), budget - 1);
  }
}

TEST(Budget, AChangeReachesAStepThatIsRunning) {
  const Probing probing(4);
  const SharingSession endless(
      fan_of_probes(1, {{"pieces", int64_t{1'000'000}}, {"sleep_us", int64_t{1000}}}));
  std::jthread caller([&](const std::stop_token& stop) {
    EXPECT_THROW(fan_is_right(endless, 1, {.stop = stop}), Stopped);
  });
  ASSERT_TRUE(eventually([] { return !take_sightings().empty(); }));
  for (const int budget : {4, 1, 3, 2, 4}) {
    set_num_threads(budget);
    EXPECT_TRUE(eventually([&] { return count_helpers() == budget - 1; })) << budget;
  }
}

TEST(Budget, HelpersStayOutWhileCallersFillTheBudget) {
  const Probing probing(2);
  const SharingSession endless(
      fan_of_probes(1, {{"pieces", int64_t{1'000'000}}, {"sleep_us", int64_t{500}}}));
  const auto call = [&](const std::stop_token& stop) {
    EXPECT_THROW(fan_is_right(endless, 1, {.stop = stop}), Stopped);
  };
  const std::jthread first(call);
  EXPECT_TRUE(is_sighted(kByHelper));
  {
    const std::jthread second([&](const std::stop_token& stop) {
      pthread_setname_np(pthread_self(), "second");
      call(stop);
    });
    ASSERT_TRUE(is_sighted(Field(&Sighting::thread_name, "second")));
    std::vector<Sighting> later;
    ASSERT_TRUE(eventually([&] {
      std::ranges::move(take_sightings(), std::back_inserter(later));
      return later.size() >= 100;
    }));
    EXPECT_THAT(later, Contains(kByHelper).Times(Le(1)));  // the piece that it had been let into
  }
  take_sightings();
  EXPECT_TRUE(is_sighted(kByHelper));
}

TEST(Budget, SixtyFourCallersShareASessionWhileTheBudgetMoves) {
  const Probing probing(2);
  const SharingSession session(
      fan_of_probes(4, {{"pieces", int64_t{3}}, {"sleep_us", int64_t{50}}}));
  std::atomic<int> calls = 0;
  std::vector<std::jthread> callers(64);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&](const std::stop_token& stop) {
      // With pauses, so that fewer than N callers are often at work and helpers may join.
      for (std::mt19937 random(calls++); !stop.stop_requested(); ++calls) {
        EXPECT_TRUE(fan_is_right(session, 4));
        std::this_thread::sleep_for(std::chrono::microseconds(random() % 32000));
      }
    });
  }
  std::mt19937 random(1);
  for (int change = 0; change < 60; ++change) {
    const int budget = static_cast<int>(random_int(random, 1, 8));
    set_num_threads(budget);
    thread_report();  // waits until the helpers that were starting have their names
    ASSERT_TRUE(eventually([&] { return count_helpers() < budget; }));
    for (const int enough = calls + 20; calls < enough; std::this_thread::yield()) {
      ASSERT_LT(count_helpers(), budget);
    }
  }
  set_num_threads(96);  // on a busy machine, the callers alone may have filled every budget so far
  EXPECT_TRUE(is_sighted(kByHelper));
}

TEST(Budget, HelpersSleepOnceTheWorkIsDone) {
  const Probing probing(4);
  ASSERT_TRUE(fan_is_right(SharingSession(fan_of_probes(4, {{"meet", int64_t{4}}})), 4));
  for (const ThreadInfo& thread : thread_report().threads) {
    if (!thread.treadle) continue;
    // A thread that has given up the CPU of its own accord, and is never woken, counts no more.
    const auto switches = [&] {
      std::ifstream status("/proc/self/task/" + std::to_string(thread.id) + "/status");
      std::string text;
      for (std::string line; std::getline(status, line);) {
        if (line.starts_with("State") || line.find("ctxt") != std::string::npos) text += line;
      }
      return text;
    };
    // On its way there it may also sleep on a lock.
    EXPECT_TRUE(eventually([&] {
      const std::string before = switches();
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      return before.find("sleeping") != std::string::npos && switches() == before;
    }));
  }
}

// False unless the process is the only task that the limit counts, as others may come and go.
bool limit_tasks(int room) { return repro::limit_tasks(room) == 1 + room; }

TEST(Budget, WorkGoesOnWithTheThreadsThatTheSystemAllows) {
  TREADLE_SKIP_UNLESS_NATIVE();
  if (status_of_child([] { return limit_tasks(0) ? 0 : 1; }) != 0) {
    GTEST_SKIP() << "this user's other tasks count against RLIMIT_NPROC";
  }
  for (const int room : {0, 1, 3}) {
    EXPECT_TRUE(passes_in_child([&] {
      ASSERT_TRUE(limit_tasks(room));
      const Probing probing(8);
      const SharingSession session(
          fan_of_probes(16, {{"meet", int64_t{room + 1}}, {"sleep_us", int64_t{100}}}));
      constexpr int kCalls = 100;
      for (int call = 0; call < kCalls; ++call) ASSERT_TRUE(fan_is_right(session, 16));
      EXPECT_THAT(take_sightings(), AllOf(Contains(Field(&Sighting::at_once, room + 1)),
                                          Each(Field(&Sighting::at_once, Le(room + 1)))));
      const ThreadReport report = thread_report();
      EXPECT_EQ(count_threads(), room + 1);
      EXPECT_EQ(report.helpers_started, room);
      EXPECT_GT(report.refused_starts, 0);
      EXPECT_LT(report.refused_starts, kCalls / 2);  // it waits before it tries again
      EXPECT_THAT(report.refusal, HasSubstr("temporarily unavailable"));

      const rlimit raised{64, 64};
      ASSERT_EQ(setrlimit(RLIMIT_NPROC, &raised), 0);
      EXPECT_TRUE(eventually([&] { return fan_is_right(session, 16) && count_helpers() > room; }));
    })) << "room for "
        << room;
  }
}

}  // namespace
}  // namespace treadle::test
