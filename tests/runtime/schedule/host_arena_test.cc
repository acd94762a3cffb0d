#include "treadle/host_arena.h"

#include <tbb/task_group.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>
#include <thread>

#include "tests/support/host.h"
#include "tests/support/probe.h"
#include "tests/support/process.h"

namespace treadle::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::Field;

TEST(HostArena, SharesWorkWithTheHostsWorkersAndStartsNoThread) {
  Host host(4);
  const Probing probing(1);  // the arena's concurrency replaces it
  const int threads = count_threads();
  for (const bool from_inside : {true, false}) {
    for (const auto& [branches, pieces] : {std::pair(4, int64_t{1}), std::pair(1, int64_t{16})}) {
      const SharingSession session(
          fan_of_probes(branches, {{"pieces", pieces}, {"meet", int64_t{4}}}),
          {.arena = share_arena(host.arena)});
      const auto call = [&, branches = branches] { EXPECT_TRUE(fan_is_right(session, branches)); };
      from_inside ? host.arena.execute(call) : call();
      const std::vector<Sighting> sightings = take_sightings();
      EXPECT_THAT(sightings, Contains(Field(&Sighting::at_once, 4)));
      EXPECT_THAT(sightings, Each(Field(&Sighting::flushes_denormals, true)));
    }
  }
  EXPECT_EQ(count_threads(), threads);

  host.on_every_thread([] {
    const volatile float tiny = std::numeric_limits<float>::denorm_min();
    EXPECT_GT(tiny + tiny, 0) << "a worker was left flushing denormals";
  });
}

// Each run finds the workers of the one before idle, leaving or gone.
TEST(HostArena, EveryRunOfEitherOfTwoSessionsGetsTheWholeArena) {
  constexpr int64_t kThreads = 8;
  Host host(kThreads);
  const Probing probing(1);
  const SessionOptions options{.arena = share_arena(host.arena)};
  const Graph graph = fan_of_probes(kThreads, {{"meet", kThreads}});
  const std::array sessions = {SharingSession(graph, options), SharingSession(graph, options)};
  host.arena.execute([&] {
    for (int run = 0; run < 100; ++run) {
      ASSERT_TRUE(fan_is_right(sessions.at(run % 2), kThreads));
      ASSERT_THAT(take_sightings(), Contains(Field(&Sighting::at_once, kThreads))) << "run " << run;
    }
  });
}

TEST(HostArena, NeitherFeelsNorCausesTheHostsCancellation) {
  Host host(3);
  const Probing probing(1);
  const SessionOptions options{.arena = share_arena(host.arena)};
  const SharingSession good(fan_of_probes(3, {{"meet", int64_t{3}}}), options);
  const SharingSession bad(fan_of_probes(3, {{"meet", int64_t{3}}, {"fails", true}}), options);
  host.arena.execute([&] {
    tbb::task_group cancelled;
    cancelled.run_and_wait([&] {
      cancelled.cancel();
      EXPECT_TRUE(fan_is_right(good, 3));
    });
    EXPECT_THAT(take_sightings(), Contains(Field(&Sighting::at_once, 3)));

    tbb::task_group group;
    EXPECT_EQ(group.run_and_wait([&] { EXPECT_THROW(fan_is_right(bad, 3), Error); }),
              tbb::complete);
    EXPECT_THAT(take_sightings(), Contains(Field(&Sighting::at_once, 3)));
  });
}

TEST(HostArena, ACallerFromOutsideWorksAloneWhileTheArenaIsFull) {
  Host host(2);
  const Probing probing(1);
  const SharingSession session(fan_of_probes(4), {.arena = share_arena(host.arena)});
  std::atomic<int> busy = 0;
  std::atomic<bool> answered = false;
  const std::jthread outsider([&] {
    eventually([&] { return busy == 2; });
    answered = fan_is_right(session, 4);
  });
  host.on_every_thread([&] {
    ++busy;
    EXPECT_TRUE(eventually([&] { return answered.load(); }));
  });
}

TEST(HostArena, NeverRunsAHostsTaskInsideACall) {
  Host host(4);
  const Probing probing(1);
  const SharingSession session(
      fan_of_probes(4, {{"pieces", int64_t{4}}, {"sleep_us", int64_t{50}}}),
      {.arena = share_arena(host.arena)});
  host.for_each(200, [&](int) {
    thread_local bool in_call = false;
    EXPECT_FALSE(std::exchange(in_call, true));
    EXPECT_TRUE(fan_is_right(session, 4));
    in_call = false;
  });
}

TEST(HostArena, TasksOfAHostMayAlsoUseTreadlesOwnHelpers) {
  Host host(3);
  const Probing probing(6);
  const Graph graph = fan_of_probes(4, {{"pieces", int64_t{2}}, {"sleep_us", int64_t{100}}});
  const SharingSession shared(graph);
  EXPECT_TRUE(eventually([&] {
    host.for_each(100, [&](int i) {
      EXPECT_TRUE(fan_is_right(i % 2 == 0 ? shared : SharingSession(graph), 4));
    });
    return testing::Value(take_sightings(), Contains(Field(&Sighting::thread_name, "treadle-1")));
  }));
  EXPECT_LE(count_helpers(), 5);
}

TEST(HostArena, HelpersWorkInAHostThatGivesItsWorkersLargeStacks) {
  TREADLE_SKIP_UNLESS_NATIVE();
  EXPECT_TRUE(passes_in_child([] {
    const tbb::global_control stacks(tbb::global_control::thread_stack_size, 32 << 20);
    const Probing probing(4);
    EXPECT_TRUE(fan_is_right(SharingSession(fan_of_probes(4, {{"meet", int64_t{4}}})), 4));
    EXPECT_THAT(take_sightings(), Contains(Field(&Sighting::at_once, 4)));
  }));
}

}  // namespace
}  // namespace treadle::test
