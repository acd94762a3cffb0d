// What a warm call through the C API costs beyond the same call through C++.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "bench/timing.h"
#include "treadle/c_api.h"

namespace treadle::bench {
namespace {

constexpr std::string_view kOneStep = R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "y" op: "Neg" input: "x" })";

void require_success(treadle_status* status) {
  if (status != nullptr) throw std::runtime_error(treadle_status_message(status));
}

// The two take turns, and the least time of each counts, so that other work does not.
void warm_call_through_c(benchmark::State& state) {
  std::array<float, 2> x{1, 2};
  std::array<float, 2> y{};
  const int64_t size = x.size();
  const char* feed = "x";
  const char* fetch = "y";
  treadle_graph* graph = nullptr;
  treadle_session* session = nullptr;
  treadle_tensor* input = nullptr;
  treadle_tensor* output = nullptr;
  treadle_call* in_c = nullptr;
  require_success(treadle_graph_parse(kOneStep.data(), kOneStep.size(), &graph));
  require_success(treadle_session_new(graph, nullptr, &session));
  require_success(treadle_tensor_view(TREADLE_FLOAT32, 1, &size, x.data(), &input));
  require_success(treadle_tensor_view(TREADLE_FLOAT32, 1, &size, y.data(), &output));
  require_success(treadle_session_prepare(session, &fetch, 1, &feed, 1, nullptr, 0, &in_c));
  require_success(treadle_call_set_input(in_c, 0, input));
  require_success(treadle_call_set_output(in_c, 0, output));
  Call in_cpp(Graph::parse(std::as_bytes(std::span(kOneStep))), {fetch},
              {{feed, Tensor::view(DType::kFloat32, {size}, x.data())}});

  const auto nanoseconds_each = [](const auto& call) {
    constexpr int kCalls = 1000;
    return 1e9 / kCalls * seconds_of(CLOCK_MONOTONIC, [&] {
             for (int i = 0; i < kCalls; ++i) call();
           });
  };
  double c = 1e9;
  double cpp = 1e9;
  while (state.KeepRunning()) {
    c = std::min(c, nanoseconds_each([&] { require_success(treadle_call_run(in_c, nullptr)); }));
    cpp = std::min(cpp, nanoseconds_each([&] { in_cpp(); }));
  }
  state.counters["c_ns"] = c;
  state.counters["cpp_ns"] = cpp;
  state.counters["more_ns"] = c - cpp;

  treadle_call_free(in_c);
  treadle_tensor_free(output);
  treadle_tensor_free(input);
  treadle_session_free(session);
  treadle_graph_free(graph);
}

BENCHMARK(warm_call_through_c)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace treadle::bench
