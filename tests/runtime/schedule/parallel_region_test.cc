#include "runtime/schedule/parallel_region.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <climits>
#include <functional>
#include <numeric>
#include <random>
#include <thread>

namespace treadle::test {
namespace {

// A region whose task notes who ran each piece.
class Tally {
 public:
  void open(int64_t count, int ranges, bool exclusive = false, int most_stolen = 1) {
    runners.assign(count, -1);
    region.open({0, count}, {ranges, exclusive, most_stolen}, task_);
  }

  // Works through at most that many ranges.
  void visit(int thread, int ranges = INT_MAX) {
    ParallelRegion::Visit own(region, thread);
    visit(own, thread, ranges);
  }

  void visit(ParallelRegion::Visit& own, int thread, int ranges = INT_MAX) {
    current = {&own, thread};
    while (ranges-- > 0 && own.find_range()) own.run();
  }

  Signal finished;
  ParallelRegion region{finished};
  std::vector<int> runners;
  std::atomic<int> repeats = 0;

 private:
  static inline thread_local std::pair<ParallelRegion::Visit*, int> current;

  const std::function<void()> task_ = [this] {
    while (const std::optional<int64_t> piece = current.first->next()) {
      if (std::exchange(runners[*piece], current.second) >= 0) ++repeats;
    }
  };
};

TEST(ParallelRegion, AThiefTakesRunsOfPiecesFromTheBackAndDoesEachInOrder) {
  Tally tally;
  tally.open(28, 2, /*exclusive=*/false, /*most_stolen=*/2);
  ParallelRegion::Visit slow(tally.region, 0);
  ASSERT_TRUE(slow.find_range());
  tally.visit(1, /*ranges=*/1);
  ParallelRegion::Visit thief(tally.region, 1);
  ASSERT_TRUE(thief.find_range());
  std::vector<int64_t> stolen;
  while (const std::optional<int64_t> piece = thief.next()) stolen.push_back(*piece);
  EXPECT_EQ(stolen, (std::vector<int64_t>{12, 13, 10, 11, 8, 9, 7, 6, 5, 4, 3, 2, 1}));
}

TEST(ParallelRegion, AThreadGetsTheSamePartInEveryLoopWhoeverComesFirst) {
  constexpr int kThreads = 64;
  std::mt19937 random(1);
  std::vector<int> order(kThreads);
  std::iota(order.begin(), order.end(), 0);
  Tally tally;
  for (const int each : {1, 3, 1023}) {
    tally.open(int64_t{each} * kThreads, kThreads);
    std::ranges::shuffle(order, random);
    for (const int thread : order) {
      EXPECT_FALSE(tally.region.is_finished());
      tally.visit(thread, /*ranges=*/1);
    }
    EXPECT_TRUE(tally.region.is_finished());
    tally.visit(0);
    for (int piece = 0; piece < each * kThreads; ++piece) {
      ASSERT_EQ(tally.runners[piece], piece / each);
    }
  }
}

TEST(ParallelRegion, OneThreadFinishesAnyTreeAlone) {
  Tally tally;
  for (int ranges = 2; ranges <= 130; ++ranges) {
    tally.open(3 * ranges + 1, ranges);
    tally.visit(ranges * 5 / 7);
    ASSERT_TRUE(tally.region.is_finished()) << ranges;
    ASSERT_EQ(std::ranges::count(tally.runners, -1), 0);
    ASSERT_EQ(tally.region.epoch(), 0);
  }
  EXPECT_EQ(tally.repeats, 0);
}

TEST(ParallelRegion, AThreadThatSleptThroughItsLoopTakesNothingOfTheNext) {
  Tally tally;
  tally.open(8, 4);
  ParallelRegion::Visit late(tally.region, 1);
  tally.visit(0);
  tally.open(100, 20);
  tally.visit(late, 1);
  EXPECT_EQ(std::ranges::count(tally.runners, -1), 100);
  tally.visit(0);
  EXPECT_TRUE(tally.region.is_finished());
}

TEST(ParallelRegion, AnExclusiveLoopSeatsAsManyAsItHasRanges) {
  Tally tally;
  tally.open(100, 3, /*exclusive=*/true);
  const ParallelRegion::Seat first(tally.region);
  {
    const ParallelRegion::Seat second(tally.region);
    EXPECT_TRUE(first && second);
    EXPECT_FALSE(ParallelRegion::Seat(tally.region));
    EXPECT_FALSE(tally.region.has_vacancy());
  }
  EXPECT_TRUE(tally.region.has_vacancy());
}

TEST(ParallelRegion, EveryPieceRunsOnceAmongRacingThreads) {
  Tally tally;
  std::vector<std::jthread> guests;
  for (int thread = 1; thread < 20; ++thread) {
    guests.emplace_back([&tally, thread](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::yield()) tally.visit(thread);
    });
  }
  std::mt19937 random(1);
  for (int loop = 0; loop < 3000; ++loop) {
    const int ranges = std::uniform_int_distribution(2, 24)(random);
    tally.open(std::uniform_int_distribution(ranges, loop % 50 == 0 ? 2000 : 200)(random), ranges,
               false, 1 + loop % 9);
    tally.visit(0);
    tally.finished.wait_until([&] { return tally.region.is_finished(); });
    ASSERT_EQ(std::ranges::count(tally.runners, -1), 0);
  }
  EXPECT_EQ(tally.repeats, 0);
}

}  // namespace
}  // namespace treadle::test
