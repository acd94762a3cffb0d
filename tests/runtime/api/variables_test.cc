#include <gmock/gmock.h>

#include <set>
#include <thread>

#include "tests/support/loops.h"
#include "tests/support/probe.h"
#include "tests/support/process.h"
#include "tests/support/training.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

TEST(Variables, EveryEvaluationBesideTrainingIsThatOfAWholeStep) {
  constexpr int kSteps = 300;
  const Training training;
  const auto evaluate = [&](const Session& session) {
    return session.run({"loss"}, training.batch)[0].values<float>()[0];
  };
  const ScopedNumThreads budget(6);
  const Session alone = training.start({.tuning = &kShareAll});
  std::set<float> losses = {evaluate(alone)};
  for (int step = 0; step < kSteps; ++step) {
    training.step(alone);
    losses.insert(evaluate(alone));
  }
  ASSERT_GT(losses.size(), kSteps / 2);

  const Session shared = training.start({.tuning = &kShareAll});
  std::atomic<int> evaluations = 0;
  {
    std::vector<std::jthread> evaluators(3);
    for (std::jthread& evaluator : evaluators) {
      evaluator = std::jthread([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++evaluations) {
          EXPECT_TRUE(losses.contains(evaluate(shared)));
        }
      });
    }
    for (int step = 0; step < kSteps; ++step) {
      training.step(shared);
      while (evaluations < step) std::this_thread::yield();
    }
  }
  EXPECT_EQ(evaluate(shared), evaluate(alone));
}

// "add" adds 1 to "count" by way of a probe, and "slow" does so for ever.
Graph counting_graph() {
  add_probe_op();
  GraphBuilder b;
  b.add("count", "VariableV2", {}, {{"dtype", DType::kFloat32}});
  b.add("add", "Assign", {"count", b.add("", "Probe", {"count"})});
  const Attrs endless = {{"pieces", int64_t{1'000'000}}, {"sleep_us", int64_t{200}}};
  b.add("slow", "Assign", {"count", b.add("", "Probe", {"count"}, endless)});
  return b.build();
}

TEST(Variables, WritersTakeTurnsAndLoseNoUpdate) {
  const Session session(counting_graph());
  session.set_variables({{"count", Tensor::scalar(0.0F)}});
  {
    std::vector<std::jthread> writers(4);
    for (std::jthread& writer : writers) {
      writer = std::jthread([&] {
        for (int i = 0; i < 100; ++i) session.run({"add"});
      });
    }
  }
  EXPECT_TRUE(identical(session.variable("count"), Tensor::scalar(400.0F)));
}

TEST(Variables, AWriterHoldsUpNoReaderAndNoChildAndAnotherWriterCanGiveUp) {
  const Probing probing(1);
  const Session session(counting_graph());
  session.set_variables({{"count", Tensor::scalar(5.0F)}});
  {
    const std::jthread writer([&](const std::stop_token& stop) {
      EXPECT_THROW(session.run({"slow"}, {}, {.stop = stop}), Stopped);
    });
    ASSERT_TRUE(eventually([] { return !take_sightings().empty(); }));
    EXPECT_TRUE(identical(session.run({"count"})[0], Tensor::scalar(5.0F)));
    const auto soon = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
    EXPECT_THROW(session.run({"add"}, {}, {.deadline = soon}), Stopped);
    [&] {
      TREADLE_SKIP_UNLESS_NATIVE();
      EXPECT_TRUE(passes_in_child(
          [&] { EXPECT_TRUE(identical(session.run({"add"})[0], Tensor::scalar(6.0F))); }));
    }();
  }
  EXPECT_TRUE(identical(session.run({"add"})[0], Tensor::scalar(6.0F)));
}

TEST(Variables, AReferenceIsWrittenInALoopAndReadAfterIt) {
  GraphBuilder b;
  const Attrs invariant = {{"frame_name", std::string("loop")}, {"is_constant", true}};
  b.add("sum", "VariableV2", {}, {{"dtype", DType::kInt32}});
  const std::string inside = b.add("", "Enter", {"sum"}, invariant);
  const Names exits = add_loop(
      b, "loop", {b.constant(number(0))}, {b.constant(number(5)), b.constant(number(1))},
      [&](const Names& v) { return b.add("", "Less", {v[0], v[1]}); },
      [&](const Names& v) -> Names {
        return {b.add("", "AddV2", {v[0], v[2], "^" + b.add("", "AssignAdd", {inside, v[0]})})};
      });
  b.add("after", "Neg", {b.add("sum/read", "Identity", {"sum"}), "^" + exits[0]});
  b.add("before", "Neg", {"sum/read"});
  const Session session = verifying_session(b.build());
  session.set_variables({{"sum", number(100)}});
  const std::vector<Tensor> results = session.run({"after", "before"});
  EXPECT_TRUE(identical(results[0], number(-110)));
  EXPECT_TRUE(identical(results[1], number(-100)));
}

TEST(Variables, ALoopReadsWhatItsLastPassHasWritten) {
  GraphBuilder b;
  const Attrs invariant = {{"frame_name", std::string("loop")}, {"is_constant", true}};
  const std::string inside = b.add("", "Enter", {b.add("w", "VariableV2", {})}, invariant);
  const Names exits = add_loop(
      b, "loop", {b.constant(number(0))}, {b.constant(number(4)), b.constant(number(1))},
      [&](const Names& v) { return b.add("", "Less", {v[0], v[1]}); },
      [&](const Names& v) -> Names {
        const std::string twice =
            b.add("", "AddV2", {inside, inside, "^" + b.add("", "Identity", {v[0]})});
        return {b.add("", "AddV2", {v[0], v[2], "^" + b.add("", "Assign", {inside, twice})})};
      });
  b.add("init", "Assign", {"w", b.constant(number(3))});
  const Session session = verifying_session(b.build());
  session.run({"init"});
  session.run({exits[0]});
  EXPECT_TRUE(identical(session.variable("w"), number(48)));
}

TEST(Variables, ASparseOptimizerRefusesAnIndexThatComesTwice) {
  GraphBuilder b;
  for (const char* name : {"w", "sum"}) b.add(name, "VariableV2", {}, {{"dtype", DType::kFloat32}});
  b.add("step", "SparseApplyAdagrad",
        {"w", "sum", b.constant(Tensor::scalar(1.0F)), b.constant(floats({2}, {1, 2})),
         b.constant(ints({1, 1}))});
  const Session session(b.build());
  session.set_variables({{"w", floats({2}, {1, 1})}, {"sum", floats({2}, {1, 1})}});
  EXPECT_THAT([&] { session.run({"step"}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("index 1 comes twice")));
}

}  // namespace
}  // namespace treadle::test
