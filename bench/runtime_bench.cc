// What the runtime itself costs: a step, a call, a plan, an idle helper and a surplus one.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "bench/call.h"
#include "bench/timing.h"
#include "runtime/device/target.h"

namespace treadle::bench {
namespace {

using Ints = GraphBuilder::Ints;

std::string add_weights(GraphBuilder& builder, const Shape& shape) {
  return builder.constant(random_tensor(DType::kFloat32, shape));
}

// Chains of steps that cannot fuse and have next to nothing to do.
struct Chains {
  Chains(int64_t count, int64_t length) {
    GraphBuilder builder;
    feeds = {{builder.placeholder("x", DType::kFloat32, {2}), random_tensor(DType::kFloat32, {2})}};
    const std::string axes = builder.constant(Tensor::of<int32_t>({1}, {0}));
    ends.assign(count, "x");
    for (std::string& end : ends) {
      for (int64_t i = 0; i < length; ++i) end = builder.add("", "ReverseV2", {end, axes});
    }
    graph = builder.build();
  }

  Call call(const SessionOptions& options = {}) const { return {graph, ends, feeds, options}; }

  // From a trace, so that the figure stays true if the planner learns to drop or merge some.
  int64_t steps() const {
    Trace trace;
    Session(graph).run(ends, feeds, {.trace = &trace});
    return std::ranges::count(trace.events, Trace::Event::Kind::kNode, &Trace::Event::kind);
  }

  Graph graph = GraphBuilder().build();
  std::vector<std::string> ends;
  Session::Feeds feeds;
};

// A step's whole cost, with its kernel's. Arguments are the budget, the number of chains and their
// length. Above budget 1 the plan is parallel, which the planner would never choose for such steps.
void step(benchmark::State& state) {
  const ScopedNumThreads budget(static_cast<int>(state.range(0)));
  const Chains chains(state.range(1), state.range(2));
  const Tuning tuning{.share_all_work = state.range(0) > 1};
  Call call = chains.call({.tuning = &tuning});
  while (state.KeepRunning()) call();
  using benchmark::Counter;
  state.counters["per_step"] = Counter(static_cast<double>(chains.steps()),
                                       Counter::kIsIterationInvariantRate | Counter::kInvert);
}

void warm_call_of_one_step(benchmark::State& state) {
  Call call = Chains(1, 1).call();
  while (state.KeepRunning()) call();
}

// A trigger's network: small dense layers, each with an unfolded batch norm.
Graph dense_network(int64_t features) {
  GraphBuilder b;
  std::string x = b.placeholder("x", DType::kFloat32, {-1, features});
  for (const int64_t width : {24, 24, 16, 2}) {
    x = b.add("", "MatMul", {x, add_weights(b, {std::exchange(features, width), width})});
    const std::string variance = b.add("", "Abs", {add_weights(b, {width})});
    x = b.add("", "Mul", {x, b.add("", "Rsqrt", {variance})});
    x = b.add("", "Tanh", {b.add("", "AddV2", {x, add_weights(b, {width})})});
  }
  b.add("y", "Softmax", {x});
  return b.build();
}

// "planning_us" is what the first call with a batch size costs beyond the second.
void new_batch_size(benchmark::State& state) {
  constexpr int64_t kFeatures = 29;
  constexpr int64_t kSizes = 1000;
  const ScopedNumThreads budget(1);
  const Graph graph = dense_network(kFeatures);
  const Tensor rows = random_tensor(DType::kFloat32, {kSizes, kFeatures});
  double first = 0;
  double second = 0;
  while (state.KeepRunningBatch(kSizes)) {
    const PreparedCall call = Session(graph).prepare({"y"}, {"x"});
    Tensor y;
    for (int64_t size = 1; size <= kSizes; ++size) {
      const Tensor x = rows.part({size, kFeatures});
      const auto run = [&] { call({&x, 1}, {&y, 1}); };
      first += seconds_of(CLOCK_MONOTONIC, run);
      second += seconds_of(CLOCK_MONOTONIC, run);
    }
  }
  state.counters["planning_us"] = {(first - second) * 1e6, benchmark::Counter::kAvgIterations};
  state.counters["warm_us"] = {second * 1e6, benchmark::Counter::kAvgIterations};
}

Call large_product() {
  GraphBuilder builder;
  const std::string x = builder.placeholder("x", DType::kFloat32);
  const std::string y = builder.add("", "MatMul", {x, x});
  return {builder.build(), {y}, {{x, random_tensor(DType::kFloat32, {1536, 1536})}}};
}

// Blocks of three branches that join again, whose convolutions take 0.05 to 1 ms each.
Call branching_convolutions() {
  constexpr int64_t kChannels = 64;
  GraphBuilder b;
  const auto convolve = [&](const std::string& input, int64_t side) {
    const std::string filter = add_weights(b, {side, side, kChannels, kChannels});
    const GraphBuilder::Attributes same = {{"strides", Ints{1, 1, 1, 1}},
                                           {"padding", std::string("SAME")}};
    return b.add("", "Relu6", {b.add("", "Conv2D", {input, filter}, same)});
  };
  std::string x = b.placeholder("x", DType::kFloat32);
  for (int block = 0; block < 6; ++block) {
    x = b.add("", "AddN", {convolve(x, 1), convolve(convolve(x, 1), 3), convolve(x, 5)});
  }
  return {b.build(), {x}, {{"x", random_tensor(DType::kFloat32, {1, 28, 28, kChannels})}}};
}

// The clock of one thread's CPU time, as Linux encodes it. The process's clock will not do: it
// learns of a running thread's time only at the next tick, which alone is more than is looked for.
clockid_t cpu_clock_of(int64_t thread) { return static_cast<clockid_t>(~thread * 8 + 6); }

// "%core" is the CPU time of all helpers together in the half second after a run.
void idle_helpers(benchmark::State& state) {
  constexpr std::chrono::duration<double> kWait(0.5);
  const ScopedNumThreads budget(static_cast<int>(state.range(0)));
  Call call = large_product();
  std::vector<ThreadInfo> helpers = thread_report().threads;
  std::erase_if(helpers, [](const ThreadInfo& thread) { return !thread.treadle; });
  const auto cpu_seconds = [&] {
    double seconds = 0;
    for (const ThreadInfo& helper : helpers) seconds += seconds_on(cpu_clock_of(helper.id));
    return seconds;
  };
  double working = 0;
  double idle = 0;
  while (state.KeepRunning()) {
    const double before = cpu_seconds();
    call();
    const double after = cpu_seconds();
    std::this_thread::sleep_for(kWait);
    idle = std::max(idle, cpu_seconds() - after);
    working += after - before;
  }
  if (working == 0) state.SkipWithError("no helper took part in the run");
  state.counters["helpers"] = static_cast<double>(helpers.size());
  state.counters["%core"] = 100 * idle / kWait.count();
}

// "ratio" is the time at budget 8 over the time at budget 2: the median of alternating stretches.
// To measure oversubscription on a larger machine, run it under `taskset -c 0,1`.
void budget_8_against_2(benchmark::State& state, Call (*make_call)()) {
  Call call = make_call();
  const int64_t calls = calls_that_last(0.1, call);
  const auto seconds_at = [&](int threads) {
    const ScopedNumThreads budget(threads);
    call();  // starts the helpers
    return seconds_per_call(CLOCK_MONOTONIC, call, calls);
  };
  std::vector<double> ratios;
  while (state.KeepRunning()) {
    const double at_2 = seconds_at(2);
    state.SetIterationTime(at_2);
    ratios.push_back(seconds_at(8) / at_2);
  }
  std::ranges::sort(ratios);
  state.counters["ratio"] = ratios[ratios.size() / 2];
}

BENCHMARK(step)
    ->ArgNames({"budget", "chains", "length"})
    ->Args({1, 1, 1024})
    ->Args({1, 16, 64})
    ->Args({2, 1, 1024})
    ->Args({2, 16, 64})
    ->UseRealTime();
BENCHMARK(warm_call_of_one_step);
BENCHMARK(new_batch_size)->Unit(benchmark::kMicrosecond);
BENCHMARK(idle_helpers)
    ->ArgName("budget")
    ->Arg(2)
    ->Arg(8)
    ->Iterations(3)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(budget_8_against_2, convolutions, branching_convolutions)
    ->Iterations(9)
    ->UseManualTime()
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(budget_8_against_2, product, large_product)
    ->Iterations(9)
    ->UseManualTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace treadle::bench
