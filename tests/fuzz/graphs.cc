// An input is a graph file, which is loaded, inspected, planned and run.
#include <algorithm>
#include <chrono>
#include <cstring>

#include "graph/base/scope_exit.h"
#include "graph/ir/module.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/table.h"
#include "runtime/device/target.h"
#include "runtime/plan/routine.h"
#include "tests/fuzz/target.h"
#include "treadle/treadle.h"

namespace treadle::fuzz {
namespace {

// Small, so that runs are quick, and an allocation that escapes the limit stands out.
constexpr size_t kMemoryLimit = 1 << 20;
constexpr std::chrono::milliseconds kTimeLimit(30);  // a loop may rightly never end

// Sizes that are left open become 2. Integers are 0 or 1, which nearly any index may be.
Tensor feed_for(const TensorInfo& input) {
  Shape shape;
  for (const int64_t size : input.shape.sizes.value_or(std::vector<int64_t>())) {
    shape.push_back(size < 0 ? 2 : size);
  }
  const DType dtype = input.dtype.value_or(DType::kFloat32);
  if (TensorType{dtype, shape}.bytes() > kMemoryLimit) fail("the feed is too large");
  Tensor tensor = Tensor::zeros(dtype, shape);
  if (size_of(dtype) == 2 || dtype == DType::kString) return tensor;
  dispatch<float, double, int32_t, int64_t, bool, uint8_t, int8_t>(dtype, [&]<class T>(T) {
    for (int i = 0; T & value : tensor.values<T>()) {
      value = static_cast<T>(std::is_floating_point_v<T> ? ++i % 7 * 0.5 - 1 : ++i % 2);
    }
  });
  return tensor;
}

// Fed sizes, axes and indices take other paths than constant ones, and fed weights are not packed.
Session::Feeds feeds_for(const Graph& graph, bool with_constants) {
  Session::Feeds feeds;
  for (const Node& node : Module::of(graph).main.nodes) {
    const auto* literal = node.attributes.find_as<Literal>("value");
    if (is_placeholder(node)) {
      feeds.emplace_back(node.name, feed_for(describe_tensor(graph, node.name)));
    } else if (with_constants && literal != nullptr && literal->whole() &&
               literal->values().dtype() != DType::kString) {
      feeds.emplace_back(node.name, literal->values());
    }
  }
  return feeds;
}

// Every output of every node that no other reads.
std::vector<std::string> fetches_for(const Graph& graph) {
  constexpr int64_t kMostPorts = 4;
  std::vector<std::string> fetches;
  for (const std::string& name : outputs_of(graph)) {
    const Node& node = Module::of(graph).main.nodes[Module::of(graph).find(name + ":0").node];
    const OpDefinition* op = op_table().find(node.op);
    const int64_t ports = op != nullptr && node.op != "Switch"
                              ? op->signature.num_outputs(node.attributes).value_or(1)
                              : 1;
    for (int64_t port = 0; port < std::min(ports, kMostPorts); ++port) {
      fetches.push_back(fmt::format("{}:{}", name, port));
    }
  }
  return fetches;
}

bool any_node(const Graph& graph, const auto& test) {
  const auto in_function = [&](const auto& entry) {
    const auto* function = std::get_if<Function>(&entry.second);
    return function != nullptr && std::ranges::any_of(function->nodes, test);
  };
  return std::ranges::any_of(Module::of(graph).main.nodes, test) ||
         std::ranges::any_of(Module::of(graph).library, in_function);
}

bool is_random(const Node& node) {
  const OpDefinition* op = op_table().find(node.op);
  return op != nullptr && op->has(kDrawsFromStream);
}

bool is_large_constant(const Node& node) {
  const auto* literal = node.attributes.find_as<Literal>("value");
  return literal != nullptr && literal->bytes() > kMemoryLimit;
}

bool identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::kString && b.dtype() == DType::kString) {
    return std::ranges::equal(a.values<std::string_view>(), b.values<std::string_view>());
  }
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.bytes() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

// Planning needs only the declared shapes, which may be larger than any memory.
void plan_only(const Graph& graph, const std::vector<std::string>& fetches) {
  std::vector<std::string> feeds;
  for (const Node& node : Module::of(graph).main.nodes) {
    if (is_placeholder(node)) feeds.emplace_back(node.name);
  }
  if (!any_node(graph, is_large_constant)) inspect(graph);
  const Tuning tuning{.verify = true};
  Session(graph, {.memory_limit = kMemoryLimit, .tuning = &tuning}).prepare(fetches, feeds);
}

void run_each_way(const Graph& graph) {
  const std::vector<std::string> fetches = fetches_for(graph);
  Session::Feeds feeds;
  if (!succeeds([&] { feeds = feeds_for(graph, /*with_constants=*/false); })) {
    return plan_only(graph, fetches);
  }
  const auto run = [&](const Session::Feeds& given, int threads) {
    const Tuning tuning{.share_all_work = threads > 1, .verify = true};
    const Session session(graph, {.inter_op = threads,
                                  .intra_op = threads,
                                  .memory_limit = kMemoryLimit,
                                  .tuning = &tuning});
    return session.run(fetches, given, {.deadline = std::chrono::steady_clock::now() + kTimeLimit});
  };
  succeeds([&] { run(feeds_for(graph, /*with_constants=*/true), 1); });
  const std::vector<Tensor> serial = run(feeds, 1);

  const std::vector<Tensor> parallel = run(feeds, 2);
  expect(std::ranges::equal(serial, parallel, identical) || any_node(graph, is_random),
         "a parallel run gives the bits of a serial one");
}

}  // namespace
}  // namespace treadle::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace treadle;
  static const ScopedNumThreads budget(2);
  const auto start = std::chrono::steady_clock::now();
  fuzz::succeeds([&] {
    const Graph graph = Graph::parse(std::as_bytes(std::span(data, size)));
    // Inspection takes as long as all the runs. Its memory limit is the machine's.
    if (size % 8 == 0 && !fuzz::any_node(graph, fuzz::is_large_constant)) inspect(graph);
    fuzz::run_each_way(graph);
  });
  // A slow input is kept out of the corpus, or its offspring would take most of the time.
  return std::chrono::steady_clock::now() - start < fuzz::kTimeLimit ? 0 : -1;
}
