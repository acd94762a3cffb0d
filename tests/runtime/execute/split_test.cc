#include <gmock/gmock.h>
#include <sched.h>

#include <thread>

#include "tests/support/probe.h"
#include "tests/support/process.h"

namespace treadle::test {
namespace {

using Event = Trace::Event;

constexpr int kLayers = 6;

// Layers of 3 x 3 on images that are large enough to be split.
struct Network {
  explicit Network(int64_t images, int64_t size = 32)
      : x(random_tensor(random, DType::kFloat32, {images, size, size, 32})), graph(build()) {}

  Graph build() {
    GraphBuilder b;
    std::string layer = b.placeholder("x", DType::kFloat32);
    for (int i = 0; i < kLayers; ++i) {
      const std::string w = b.constant(random_tensor(random, DType::kFloat32, {3, 3, 32, 32}));
      layer = b.add(i + 1 == kLayers ? "last" : "", "Conv2D", {layer, w},
                    {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}});
    }
    b.add("y", "Sum", {layer, b.constant(number(0))});
    return b.build();
  }

  Tensor run(const Session& session, const RunOptions& options = {}) const {
    return session.run({"y"}, {{"x", x}}, options)[0];
  }

  std::mt19937 random{1};
  Tensor x;
  Graph graph;
};

bool has_one_cpu() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 && CPU_COUNT(&cpus) == 1;
}

bool is_of_an_image(const Event& event) { return event.kind == Event::Kind::kImage; }

// The lanes of a split are pieces too, of the step that holds the others.
bool is_piece_of_an_image(const Event& event) {
  return event.kind == Event::Kind::kPiece && event.op == "Conv2D" && event.fused.empty();
}

int64_t most_at_once(const Trace& trace, Event::Kind kind) {
  int64_t most = 0;
  for (const Event& event : trace.events) {
    const auto runs_as_it_starts = [&](const Event& other) {
      return other.kind == kind && other.start_ns <= event.start_ns &&
             event.start_ns < other.start_ns + other.duration_ns;
    };
    most = std::max(most, std::ranges::count_if(trace.events, runs_as_it_starts));
  }
  return most;
}

TEST(Split, IsOneStepInATraceWithAnEventForEachImageOfItsOwn) {
  const ScopedNumThreads budget(1);
  const Network network(3);
  Trace trace;
  network.run(Session(network.graph), {.trace = &trace});
  constexpr size_t kSplit = size_t{3} * kLayers;
  ASSERT_EQ(trace.events.size(), kSplit + 2);
  for (const Event& event : std::span(trace.events).first(kSplit)) {
    EXPECT_TRUE(is_of_an_image(event));
    EXPECT_EQ(event.split, kSplit);
    EXPECT_EQ(event.shape, Shape({1, 32, 32, 32}));
  }
  EXPECT_EQ(trace.events[kSplit].images, 3);
  EXPECT_THAT(trace.events[kSplit].fused, testing::SizeIs(kLayers - 1));
  EXPECT_THAT(trace.events.back().after, testing::ElementsAre(kSplit));
}

TEST(Split, ThreadsWithAnImageEachDoNotMeetAndThoseWithoutShareOne) {
  if (has_one_cpu()) GTEST_SKIP() << "on one CPU, steps this short seldom overlap";
  const ScopedNumThreads budget(2);
  for (const int images : {2, 3}) {
    const Network network(images);
    const SharingSession session(network.graph, {.inter_op = 1});
    EXPECT_TRUE(eventually([&] {
      Trace trace;
      network.run(session, {.trace = &trace});
      // A thread that finishes first helps the other, so this looks at the first image to end.
      const auto first_end = std::ranges::find(trace.events, "last", &Event::name);
      EXPECT_TRUE(std::none_of(trace.events.begin(), first_end, is_piece_of_an_image));
      return most_at_once(trace, Event::Kind::kImage) == 2 &&
             (images == 2 || std::ranges::any_of(trace.events, is_piece_of_an_image));
    }));
  }
}

TEST(Split, CountsAsOneNodeTowardsTheCaps) {
  if (has_one_cpu()) GTEST_SKIP() << "on one CPU, steps this short seldom overlap";
  const ScopedNumThreads budget(8);
  const Network network(8);
  for (const auto& [inter_op, intra_op] : {std::pair(3, 1), std::pair(1, 3), std::pair(2, 2)}) {
    const SharingSession session(network.graph, {.inter_op = inter_op, .intra_op = intra_op});
    EXPECT_TRUE(eventually([&] {
      Trace trace;
      network.run(session, {.trace = &trace});
      EXPECT_EQ(most_at_once(trace, Event::Kind::kNode), 1);
      EXPECT_LE(most_at_once(trace, Event::Kind::kImage), intra_op);
      return most_at_once(trace, Event::Kind::kImage) == intra_op;
    }));
  }
}

TEST(Split, HelpersHandTheirImagesOverWhenTheBudgetMoves) {
  const ScopedNumThreads budget(1);
  const Network network(6);
  const SharingSession session(network.graph);
  const Tensor want = network.run(session);
  const std::jthread mover([](const std::stop_token& stop) {
    for (int turn = 0; !stop.stop_requested(); ++turn) {
      set_num_threads(std::array{4, 1, 64, 2}.at(turn % 4));
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
  for (int run = 0; run < 40; ++run) ASSERT_TRUE(identical(network.run(session), want));
}

TEST(Split, AStopEndsEveryLaneAndTheNextRunIsRight) {
  const ScopedNumThreads budget(4);
  const Network network(8);
  for (const int inter_op : {0, 1}) {
    const SharingSession session(network.graph, {.inter_op = inter_op});
    const Tensor want = network.run(session);
    int stopped = 0;
    for (int asks = 1; asks < 30; asks += 3) {
      try {
        network.run(session, {.should_stop = [left = asks]() mutable { return --left < 0; }});
      } catch (const Stopped&) {
        ++stopped;
      }
      ASSERT_TRUE(identical(network.run(session), want));
    }
    EXPECT_GT(stopped, 0);
  }
}

TEST(Split, FurtherLanesTakeAnEighthOfTheMemoryLimitAtMost) {
  const ScopedNumThreads budget(8);
  const Network network(8, 128);
  const Tensor want = network.run(Session(network.graph));
  // An image is 2 MiB in any layer. Unsplit, the batch would need 32 MiB.
  Trace trace;
  const SharingSession session(network.graph, {.memory_limit = 30 << 20});
  EXPECT_TRUE(identical(network.run(session, {.trace = &trace}), want));
  EXPECT_EQ(most_at_once(trace, Event::Kind::kImage), 1);
}

TEST(Split, DoesNotHoldWhatOtherStepsMakeForAllItsLayersAtOnce) {
  std::mt19937 random(1);
  GraphBuilder b;
  std::string layer = b.placeholder("x", DType::kFloat32);
  for (int i = 0; i < 24; ++i) {
    const std::string w = b.constant(random_tensor(random, DType::kFloat32, {3, 3, 32, 32}));
    const std::string mask = b.add("", "RandomUniform", {b.constant(ints({4, 32, 32, 32}))},
                                   {{"dtype", DType::kFloat32}});
    layer = b.add("", "Conv2D", {layer, w}, {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}});
    layer = b.add("", "Mul", {layer, mask});
  }
  // Each of the 24 masks is 512 KiB.
  const Session session(b.build(), {.memory_limit = 8 << 20});
  Trace trace;
  session.run({layer}, {{"x", Tensor::zeros(DType::kFloat32, {4, 32, 32, 32})}}, {.trace = &trace});
  EXPECT_TRUE(std::ranges::any_of(trace.events, is_of_an_image));
}

}  // namespace
}  // namespace treadle::test
