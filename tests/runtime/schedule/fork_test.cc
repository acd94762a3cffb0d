#include <cstdlib>
#include <thread>

#include "tests/support/probe.h"
#include "tests/support/process.h"

namespace treadle::test {
namespace {

TEST(Fork, EveryChildRunsTheParentsSessionOnHelpersOfItsOwn) {
  TREADLE_SKIP_UNLESS_NATIVE();
  const Probing probing(4);
  const SharingSession session(
      fan_of_probes(4, {{"pieces", int64_t{4}}, {"sleep_us", int64_t{20}}}));
  const std::string text = R"(
      node { name: "x" op: "Placeholder" }
      node { name: "y" op: "Probe" input: "x" attr { key: "pieces" value { i: 4 } } })";
  const auto load_and_run = [&] {
    return fan_is_right(SharingSession(Graph::parse(std::as_bytes(std::span(text)))), 1);
  };
  ASSERT_TRUE(fan_is_right(session, 4));

  std::vector<std::jthread> others;
  for (int child = 0; child < 300; ++child) {
    if (child == 50) {  // from here on, other threads are running, loading and resizing at the fork
      others.emplace_back([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) EXPECT_TRUE(fan_is_right(session, 4));
      });
      others.emplace_back([&](const std::stop_token& stop) {
        for (int turn = 0; !stop.stop_requested(); ++turn) {
          EXPECT_TRUE(load_and_run());
          set_num_threads(std::array{3, 6, 64}.at(turn % 3));
        }
      });
    }
    take_sightings();
    ASSERT_TRUE(passes_in_child([&] {
      take_sightings();
      EXPECT_TRUE(load_and_run());
      EXPECT_TRUE(eventually([&] {
        EXPECT_TRUE(fan_is_right(session, 4));
        return std::ranges::any_of(
            take_sightings(), [](const Sighting& sighting) { return sighting.thread != gettid(); });
      }));
    })) << "child "
        << child;
  }
}

TEST(Exit, EndsCleanlyWithLiveSessionsAndARunUnderWay) {
  TREADLE_SKIP_UNLESS_NATIVE();
  for (int round = 0; round < 20; ++round) {
    const int status = status_of_child([]() -> int {
      const Probing probing(4);  // so that helpers come on one CPU too
      GraphBuilder builder;
      builder.add("y", "MatMul", {builder.placeholder("x", DType::kFloat32), "x"});
      const SharingSession session(builder.build());
      const Tensor x = Tensor::zeros(DType::kFloat32, {400, 400});
      std::thread([=] {
        for (;;) session.run({"y"}, {{"x", x}});
      }).detach();
      if (!eventually([] { return count_helpers() > 0; })) return 1;
      std::exit(7);  // NOLINT(concurrency-mt-unsafe): that is the test
    });
    ASSERT_EQ(status, 7);
  }
}

}  // namespace
}  // namespace treadle::test
