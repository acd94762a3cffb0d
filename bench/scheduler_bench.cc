// The scheduler's own limits, with steps that sleep or spin rather than compute. Sleepers need no
// core, so a small machine can show what a budget of 128 costs.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "bench/call.h"
#include "bench/timing.h"
#include "kernels/cpu/base/kernel.h"
#include "kernels/ops/table.h"

namespace treadle::bench {
namespace {

using Clock = std::chrono::steady_clock;

// Each of its pieces lets `us` microseconds pass. It writes nothing.
struct Wait {
  explicit Wait(Attributes& attributes)
      : pieces(attributes.get<int64_t>("pieces", 1)),
        time(attributes.get<int64_t>("us", 0)),
        sleeps(attributes.get<bool>("sleeps", false)) {}

  void lower(Lowering& op) const {
    const auto run = [*this](const KernelContext& context) {
      context.parallel_for(pieces, [this](int64_t, Worker&) {
        const Clock::time_point end = Clock::now() + time;
        while (Clock::now() < end) {
          if (sleeps) std::this_thread::sleep_until(end);
        }
      });
    };
    const auto cost = static_cast<double>(pieces * std::chrono::nanoseconds(time).count());
    op.output(op.emit(work::Custom{[run, cost = cost] { return make_kernel({.cost = cost}, run); }},
                      {op.input(0)}, op.input(0).type()));
  }

  int64_t pieces;
  std::chrono::microseconds time;
  bool sleeps;
};

// `depth` layers of `width` independent steps, each waiting for the whole layer before.
Call layers(int64_t depth, int64_t width, const GraphBuilder::Attributes& attributes) {
  if (op_table().find("Wait") == nullptr) op_table().add<Wait>("Wait", "float32 -> float32");
  GraphBuilder builder;
  std::string x = builder.placeholder("x", DType::kFloat32);
  for (int64_t layer = 0; layer < depth; ++layer) {
    std::vector<std::string> steps(width);
    for (std::string& step : steps) step = builder.add("", "Wait", {x}, attributes);
    x = width == 1 ? steps.front() : builder.add("", "AddN", steps);
  }
  return {builder.build(), {x}, {{"x", random_tensor(DType::kFloat32, {1})}}};
}

// "ratio" is the time of N sleepers of 10 ms at budget N over the time of one, and "worst" that of
// the slowest run. They are steps, or the pieces of one.
void sleepers(benchmark::State& state, bool as_pieces) {
  const int64_t count = state.range(0);
  const ScopedNumThreads budget(static_cast<int>(count));
  const auto sleep = [](int64_t steps, int64_t pieces) {
    return layers(1, steps, {{"us", int64_t{10'000}}, {"pieces", pieces}, {"sleeps", true}});
  };
  Call one = sleep(1, 1);
  Call all = as_pieces ? sleep(1, count) : sleep(count, 1);
  std::vector<double> ratios;
  while (state.KeepRunning()) {
    const double alone = seconds_per_call(CLOCK_MONOTONIC, one, 1);
    // The first finds the helpers asleep, and the second finds them leaving.
    for (int run = 0; run < 2; ++run) {
      ratios.push_back(seconds_per_call(CLOCK_MONOTONIC, all, 1) / alone);
    }
    state.SetIterationTime(ratios.back() * alone);
  }
  std::ranges::sort(ratios);
  state.counters["ratio"] = ratios[ratios.size() / 2];
  state.counters["worst"] = ratios.back();
}

// "extra_ns" is what it costs to give one of two spinners of 5 us to a second thread and to meet it
// again. They are steps, or the pieces of one. Calls go to each of some sessions in turn.
void hand_over(benchmark::State& state, bool as_pieces) {
  constexpr int64_t kDepth = 16;
  constexpr int64_t kMicroseconds = 5;
  const ScopedNumThreads budget(2);
  Call alone = layers(kDepth, 1, {{"us", kMicroseconds}});
  std::vector<Call> shared;
  while (std::ssize(shared) < state.range(0)) {
    shared.push_back(layers(kDepth, as_pieces ? 1 : 2,
                            {{"us", kMicroseconds}, {"pieces", int64_t{as_pieces ? 2 : 1}}}));
  }
  std::vector<double> extras;
  while (state.KeepRunning()) {
    constexpr int kCalls = 100;
    const double serial = seconds_per_call(CLOCK_MONOTONIC, alone, kCalls);
    const double parallel = seconds_of(CLOCK_MONOTONIC, [&] {
      for (size_t i = 0; i < kCalls; ++i) shared[i % shared.size()]();
    });
    extras.push_back((parallel / kCalls - serial) / kDepth);
    state.SetIterationTime(parallel / kCalls);
  }
  std::ranges::sort(extras);
  state.counters["extra_ns"] = extras[extras.size() / 2] * 1e9;
}

void budgets(benchmark::internal::Benchmark* family) {
  family->ArgName("budget")->Arg(2)->Arg(16)->Arg(64)->Arg(128);
  family->Iterations(10)->UseManualTime()->Unit(benchmark::kMillisecond);
}

void sessions(benchmark::internal::Benchmark* family) {
  family->ArgName("sessions")->Arg(1)->Arg(2);
  family->Iterations(21)->UseManualTime()->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(sleepers, steps, false)->Apply(budgets);
BENCHMARK_CAPTURE(sleepers, pieces, true)->Apply(budgets);
BENCHMARK_CAPTURE(hand_over, steps, false)->Apply(sessions);
BENCHMARK_CAPTURE(hand_over, pieces, true)->Apply(sessions);

}  // namespace
}  // namespace treadle::bench
