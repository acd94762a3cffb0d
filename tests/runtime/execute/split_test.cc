#include <gmock/gmock.h>

#include <set>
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

bool is_piece_of_an_image(const Event& event) {
  return event.kind == Event::Kind::kPiece && event.op == "Conv2D";
}

size_t threads_of_images(const Trace& trace) {
  std::set<int64_t> threads;
  for (const Event& event : trace.events) {
    if (event.images > 1) threads.insert(event.thread);
  }
  return threads.size();
}

TEST(Split, EachImageIsAChainAndWhatFollowsWaitsForThemAll) {
  const ScopedNumThreads budget(1);
  const Network network(3);
  Trace trace;
  network.run(Session(network.graph), {.trace = &trace});
  ASSERT_EQ(trace.events.size(), 3 * kLayers + 1);
  for (size_t i = 0; i + 1 < trace.events.size(); ++i) {
    EXPECT_EQ(trace.events[i].images, 3);
    EXPECT_EQ(trace.events[i].shape, Shape({1, 32, 32, 32}));
    EXPECT_EQ(trace.events[i].after, i % kLayers == 0 ? std::vector<size_t>() : std::vector{i - 1});
  }
  EXPECT_THAT(trace.events.back().after,
              testing::ElementsAre(kLayers - 1, 2 * kLayers - 1, 3 * kLayers - 1));
}

TEST(Split, ThreadsWithAnImageEachDoNotMeetAndThoseWithoutShareOne) {
  const ScopedNumThreads budget(2);
  const Tuning tuning{.share_all_work = true};  // so that a helper comes on one CPU too
  for (const int images : {2, 3}) {
    const Network network(images);
    const Session session(network.graph, {.inter_op = 1, .tuning = &tuning});
    EXPECT_TRUE(eventually([&] {
      Trace trace;
      network.run(session, {.trace = &trace});
      // A thread that finishes first helps the other, so this looks at the first image to end.
      const auto first_end = std::ranges::find(trace.events, "last", &Event::name);
      EXPECT_TRUE(std::none_of(trace.events.begin(), first_end, is_piece_of_an_image));
      return threads_of_images(trace) == 2 &&
             (images == 2 || std::ranges::any_of(trace.events, is_piece_of_an_image));
    }));
  }
}

TEST(Split, CountsAsOneNodeTowardsTheCaps) {
  const ScopedNumThreads budget(8);
  const Network network(8);
  for (const auto& [inter_op, intra_op] : {std::pair(3, 1), std::pair(1, 3), std::pair(2, 2)}) {
    const SharingSession session(network.graph, {.inter_op = inter_op, .intra_op = intra_op});
    EXPECT_TRUE(eventually([&] {
      Trace trace;
      network.run(session, {.trace = &trace});
      int64_t most = 0;
      for (const Event& event : trace.events) {
        most = std::max(most, std::ranges::count_if(trace.events, [&](const Event& other) {
                          return other.start_ns <= event.start_ns &&
                                 event.start_ns < other.start_ns + other.duration_ns;
                        }));
      }
      EXPECT_LE(most, intra_op);
      return most == intra_op;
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

TEST(Split, TakesFewerLanesThanPassTheMemoryLimit) {
  const ScopedNumThreads budget(8);
  const Network network(8, 128);
  const Tensor want = network.run(Session(network.graph));
  // The whole batch is 16 MiB in any layer, and the last one is kept for the sum.
  EXPECT_TRUE(
      identical(network.run(SharingSession(network.graph, {.memory_limit = 30 << 20})), want));
}

}  // namespace
}  // namespace treadle::test
