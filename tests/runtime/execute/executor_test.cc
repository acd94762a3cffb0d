#include <algorithm>
#include <set>
#include <thread>

#include "tests/support/probe.h"
#include "tests/support/process.h"
#include "tests/support/random_graph.h"

namespace treadle::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::Le;

struct Outcome {
  std::vector<Tensor> results;
  std::string error;
};

Outcome outcome_of(const Session& session, const std::vector<std::string>& fetches,
                   const Tensor& x) {
  try {
    return {session.run(fetches, {{"x", x}})};
  } catch (const Error& error) {
    return {{}, error.what()};
  }
}

TEST(Executor, GivesTheSerialRunsBitsOrItsErrorAtEveryBudget) {
  const Probing probing(1);
  int errors = 0;
  const auto compare = [&](unsigned seed) {
    std::mt19937 random(seed);
    const int64_t size = random_int(random, 1, 70);
    const auto [graph, fetches] = random_graph(random, size, seed % 2 == 1);
    const Tensor x = random_tensor(random, DType::kFloat32, {size, size});
    const SharingSession session(graph);
    set_num_threads(1);
    const Outcome serial = outcome_of(session, fetches, x);
    errors += serial.error.empty() ? 0 : 1;
    for (const int budget : {2, 3, 8, 8, 64}) {
      set_num_threads(budget);
      const Outcome parallel = outcome_of(session, fetches, x);
      ASSERT_EQ(parallel.error, serial.error) << "seed " << seed << ", budget " << budget;
      for (size_t i = 0; i < serial.results.size(); ++i) {
        ASSERT_TRUE(identical(parallel.results[i], serial.results[i])) << "seed " << seed;
      }
    }
  };
  unsigned seed = 0;
  while (seed < 60) compare(seed++);
  EXPECT_GT(errors, 10);
  EXPECT_LT(errors, 31);
  // On a busy machine, it may take more graphs until a helper has had a step of one.
  EXPECT_TRUE(eventually([&] {
    compare(seed++);
    return std::ranges::any_of(take_sightings(), [](const Sighting& sighting) {
      return sighting.owns_step && sighting.thread_name.starts_with("treadle-");
    });
  }));
}

TEST(Executor, FusionAndMemoryReuseChangeNoBit) {
  add_probe_op();
  for (unsigned seed = 100; seed < 160; ++seed) {
    std::mt19937 random(seed);
    // Some are large enough to have their arena compacted.
    const int64_t size = seed % 10 == 0 ? 256 : random_int(random, 1, 40);
    const auto [graph, fetches] = random_graph(random, size, false);
    const Session::Feeds feeds = {{"x", random_tensor(random, DType::kFloat32, {size, size})}};
    // A tensor that is fetched is neither fused away nor overwritten.
    std::vector<std::string> everything = fetches;
    for (const NodeInfo& node : graph.nodes()) everything.push_back(node.name);
    const auto plain = verifying_session(graph).run(everything, feeds);
    const auto fused = verifying_session(graph).run(fetches, feeds);
    for (size_t i = 0; i < fetches.size(); ++i) {
      ASSERT_TRUE(identical(fused[i], plain[i])) << "seed " << seed;
    }
  }
}

TEST(Executor, HelpersTakeNodesThroughTheTbbArena) {
  const Probing probing(3);
  ASSERT_TRUE(fan_is_right(SharingSession(fan_of_probes(3, {{"meet", int64_t{3}}})), 3));
  std::multiset<std::string> helpers;
  for (const Sighting& sighting : take_sightings()) {
    EXPECT_TRUE(sighting.owns_step);
    EXPECT_TRUE(sighting.flushes_denormals);
    if (sighting.in_tbb_task) helpers.insert(sighting.thread_name);
  }
  EXPECT_THAT(helpers, ElementsAre("treadle-1", "treadle-2"));
}

TEST(Executor, HelpersTakePiecesThroughTheEigenDevice) {
  const Probing probing(3);
  ASSERT_TRUE(fan_is_right(
      SharingSession(fan_of_probes(1, {{"pieces", int64_t{8}}, {"meet", int64_t{3}}})), 1));
  const std::vector<Sighting> sightings = take_sightings();
  EXPECT_THAT(sightings, Each(Field(&Sighting::on_device, true)));
  EXPECT_THAT(sightings, Contains(Field(&Sighting::at_once, 3)));
}

// Each run finds the helpers of the one before asleep, idle or just leaving.
TEST(Executor, EveryRunOfEitherOfTwoSessionsGetsTheWholeOfALargeBudget) {
  constexpr int64_t kThreads = 32;
  const Probing probing(kThreads);
  const SharingSession steps(fan_of_probes(kThreads, {{"meet", kThreads}}));
  const SharingSession pieces(fan_of_probes(1, {{"pieces", kThreads}, {"meet", kThreads}}));
  for (int run = 0; run < 30; ++run) {
    ASSERT_TRUE(run % 3 == 0 ? fan_is_right(pieces, 1) : fan_is_right(steps, kThreads));
    ASSERT_THAT(take_sightings(), Contains(Field(&Sighting::at_once, kThreads))) << "run " << run;
  }
}

// "Piece" events are recorded by the device's pool, around the tasks that it was given.
TEST(Executor, HelpersTakePiecesOfAMatmulThroughTheEigenDevice) {
  const ScopedNumThreads budget(2);
  GraphBuilder builder;
  builder.add("y", "MatMul", {builder.placeholder("x", DType::kFloat32), "x"});
  const Session session(builder.build());
  const Tensor x = Tensor::zeros(DType::kFloat32, {700, 700});
  EXPECT_TRUE(eventually([&] {
    Trace trace;
    session.run({"y"}, {{"x", x}}, {.trace = &trace});
    return std::ranges::any_of(trace.events, [](const Trace::Event& event) {
      return event.kind == Trace::Event::Kind::kPiece && event.op == "MatMul" &&
             event.thread_name == "treadle-1";
    });
  }));
}

TEST(Executor, KeepsToTheInterOpAndIntraOpCaps) {
  const Probing probing(8);
  const Attrs slow = {{"pieces", int64_t{8}}, {"sleep_us", int64_t{500}}, {"meet", int64_t{2}}};
  const auto keeps_to_two =
      AllOf(Each(Field(&Sighting::at_once, Le(2))), Contains(Field(&Sighting::at_once, 2)));
  ASSERT_TRUE(
      fan_is_right(SharingSession(fan_of_probes(6, slow), {.inter_op = 2, .intra_op = 1}), 6));
  EXPECT_THAT(take_sightings(), keeps_to_two);
  ASSERT_TRUE(
      fan_is_right(SharingSession(fan_of_probes(6, slow), {.inter_op = 1, .intra_op = 2}), 6));
  EXPECT_THAT(take_sightings(), keeps_to_two);
  EXPECT_THROW(SharingSession(fan_of_probes(1), {.inter_op = -1}), Error);
}

TEST(Executor, StartsWithTheNodesOnTheCriticalPath) {
  const Probing probing(2);
  GraphBuilder builder;
  builder.placeholder("x", DType::kFloat32);
  for (const int cost : {2, 9, 1, 7, 3}) {
    builder.add("cost" + std::to_string(cost), "Probe", {"x"},
                {{"cost", 1e6F * static_cast<float>(cost)}, {"meet", int64_t{2}}});
  }
  Trace trace;
  SharingSession(builder.build())
      .run({"cost1", "cost2", "cost3", "cost7", "cost9"}, {{"x", floats({}, {0})}},
           {.trace = &trace});
  const auto own = std::ranges::find(trace.events, gettid(), &Trace::Event::thread);
  ASSERT_NE(own, trace.events.end());
  EXPECT_EQ(own->name, "cost9");
}

TEST(Executor, RunsProductsOfConstantsSideBySideInEveryRun) {
  const ScopedNumThreads budget(2);
  GraphBuilder builder;
  const std::string ones = builder.constant(Tensor::zeros(DType::kFloat32, {600, 600}));
  for (const char* name : {"a", "b"}) builder.add(name, "MatMul", {ones, ones});
  const Session session(builder.build(), {.intra_op = 1});
  session.run({"a", "b"});
  EXPECT_TRUE(eventually([&] {
    Trace trace;
    session.run({"a", "b"}, {}, {.trace = &trace});
    EXPECT_EQ(trace.events.size(), 2);
    const Trace::Event& first = trace.events.at(0);
    const Trace::Event& second = trace.events.at(1);
    return first.thread != second.thread && second.start_ns < first.start_ns + first.duration_ns;
  }));
}

TEST(Executor, AStopTokenOrADeadlineEndsARunWithinAPiece) {
  const Probing probing(3);
  const SharingSession endless(
      fan_of_probes(2, {{"pieces", int64_t{100'000}}, {"sleep_us", int64_t{10'000}}}));
  std::stop_source source;
  std::jthread stopper([&] {
    eventually([] { return count_helpers() == 2 && !take_sightings().empty(); });
    source.request_stop();
    take_sightings();
  });
  EXPECT_THROW(fan_is_right(endless, 2, {.stop = source.get_token()}), Stopped);
  stopper.join();
  EXPECT_LE(take_sightings().size(), 3);  // one piece for each thread, at most

  const auto soon = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  EXPECT_THROW(fan_is_right(endless, 2, {.deadline = soon}), Stopped);

  const SharingSession brief(fan_of_probes(2));
  EXPECT_THROW(fan_is_right(brief, 2, {.stop = source.get_token()}), Stopped);
  EXPECT_TRUE(fan_is_right(brief, 2));
}

}  // namespace
}  // namespace treadle::test
