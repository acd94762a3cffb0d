#include "treadle/inspect.h"

#include <algorithm>
#include <array>
#include <set>

#include "graph/base/fail.h"
#include "kernels/ops/table.h"
#include "runtime/api/call.h"
#include "runtime/compile/lower.h"
#include "runtime/device/cpu_only_ops.h"
#include "runtime/plan/routine.h"
#include "runtime/schedule/float_mode.h"
#include "runtime/system/limits.h"

namespace treadle {
namespace {

const Signature* signature_of(const Node& node) {
  const OpDefinition* definition = op_table().find(node.op);
  return definition != nullptr ? &definition->signature : nullptr;
}

// What the tensor's own node says, or else one that reads it: its own may be one that we lack.
std::optional<DType> declared_type(const Function& function, Edge edge) {
  const Node& source = function.nodes[edge.node];
  if (const Signature* signature = signature_of(source)) {
    if (const auto dtype = signature->output_type(source.attributes, edge.port)) return dtype;
  }
  for (const Node& reader : function.nodes) {
    const int count = static_cast<int>(reader.inputs.size());
    for (int i = 0; i < count; ++i) {
      const Signature* signature = reader.inputs[i] == edge ? signature_of(reader) : nullptr;
      if (signature == nullptr) continue;
      if (const auto dtype = signature->input_type(reader.attributes, i, count)) return dtype;
    }
  }
  return std::nullopt;
}

// How many of the node's tensors are results. These ops' others serve a gradient or the executor,
// and TensorFlow's own functions for them do not return those.
int64_t count_results(const Node& node, const Library& library) {
  using Limit = std::pair<std::string_view, int64_t>;
  constexpr auto kLimits = std::to_array<Limit>({
      {"FusedBatchNorm", 1},
      {"FusedBatchNormGradV3", 3},
      {"FusedBatchNormV2", 1},
      {"FusedBatchNormV3", 1},
      {"Merge", 1},
      {"SoftmaxCrossEntropyWithLogits", 1},
      {"SparseSoftmaxCrossEntropyWithLogits", 1},
      {"Switch", 1},
      {"TensorArrayV3", 1},
  });
  const auto* limit = std::ranges::find(kLimits, node.op, &Limit::first);
  if (limit != kLimits.end()) return limit->second;
  if (const auto entry = library.find(node.op); entry != library.end()) {
    const auto* callee = std::get_if<Function>(&entry->second);
    return callee != nullptr ? std::ssize(callee->results) : 1;
  }
  const Signature* signature = signature_of(node);
  const int64_t count =
      signature != nullptr ? signature->num_outputs(node.attributes).value_or(1) : 1;
  return count < 0 ? 1 : count;  // so that a run reports the node
}

// Appends the names of a node's results. Of several, those that cannot be fetched are left out.
void add_results(const Node& node, const Library& library, std::vector<std::string>& names) {
  constexpr int64_t kMaxOutputs = 1'000'000;  // an attribute can claim any number
  const int64_t count = count_results(node, library);
  if (count > 1 && count > kMaxOutputs - std::ssize(names)) {
    fail_at(node, fmt::format("it gives the graph over {} outputs; name the tensors to fetch",
                              kMaxOutputs));
  }
  const Signature* signature = signature_of(node);
  for (int32_t port = 0; port < count; ++port) {
    if (count > 1 && signature != nullptr) {
      const std::optional<DType> dtype = signature->output_type(node.attributes, port);
      if (dtype && (is_object(*dtype) || dtype == DType::kString)) continue;
    }
    names.push_back(tensor_name(node, port));
  }
}

// Counts the nodes of `function`, and once each those of the functions that they call.
void tally(const Function& selected, const Library& library, Inspection& inspection) {
  std::set<const Function*> seen;
  for (std::vector<const Function*> open = {&selected}; !open.empty();) {
    const Function& function = *open.back();
    open.pop_back();
    for (const Node& node : std::span(function.nodes).subspan(function.num_arguments)) {
      ++inspection.op_counts[node.op];
      for (const auto& [name, attribute] : node.attributes.entries()) {
        if (const auto* literal = std::get_if<Literal>(&attribute)) {
          inspection.weight_bytes = std::min<int64_t>(
              inspection.weight_bytes + static_cast<int64_t>(literal->bytes()), INT64_MAX / 2);
        } else if (const auto* named = std::get_if<FunctionName>(&attribute)) {
          const auto entry = library.find(named->name);
          const auto* callee =
              entry == library.end() ? nullptr : std::get_if<Function>(&entry->second);
          if (callee != nullptr && seen.insert(callee).second) open.push_back(callee);
        }
      }
    }
  }
}

// What lowering a call tells. Both are empty if it tells nothing.
struct Trial {
  std::optional<std::string> fault;
  std::vector<TensorType> results;
};

// With the open sizes guessed so.
Trial try_lowering(const Module& module, const Call& call, int64_t batch, int64_t other) {
  try {
    const GuessedArguments arguments(call.feeds, batch, other);
    if (!arguments.complete()) return {};
    const KernelFloatMode float_mode;
    const Program program = lower(*call.stage, arguments.get(), module.weights, memory_allowed());
    if (program.next) return {};
    Trial trial;
    for (const ValueId result : program.results)
      trial.results.push_back(program.values[result].type);
    return trial;
  } catch (const Error& error) {
    return {.fault = error.what()};
  } catch (const NeedsContents&) {
    return {};
  }
}

PartialShape common_sizes(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) return {};
  std::vector<int64_t> sizes(a.rank());
  for (int axis = 0; axis < a.rank(); ++axis) sizes[axis] = a[axis] == b[axis] ? a[axis] : -1;
  return {sizes};
}

// Types and shapes are judged only as nodes are lowered. A fault or a size that is the same under
// two distant guesses of the open sizes does not depend on them.
void judge_types_and_shapes(const Graph& graph, const std::vector<std::string>& fetches,
                            std::vector<std::string> feeds, Inspection& inspection) {
  for (const TensorInfo& input : std::span(inspection.inputs).subspan(feeds.size())) {
    if (!input.has_default) feeds.push_back(input.name);
  }
  const Call call(graph, fetches, std::move(feeds));
  const Trial small = try_lowering(Module::of(graph), call, 1, 64);
  const Trial large = try_lowering(Module::of(graph), call, 17, 224);
  if (small.fault && small.fault == large.fault) {
    inspection.obstacles.push_back({.cause = *small.fault});
  }
  // An input with a default has not been guessed, and may be fed with other sizes.
  if (std::ranges::any_of(inspection.inputs, [](const TensorInfo& input) {
        return input.has_default && !input.shape.exact();
      })) {
    return;
  }
  for (size_t i = 0; i < std::min(small.results.size(), large.results.size()); ++i) {
    inspection.outputs[i].dtype = small.results[i].dtype;
    inspection.outputs[i].shape = common_sizes(small.results[i].shape, large.results[i].shape);
  }
}

}  // namespace

TensorInfo describe_tensor(const Graph& graph, std::string_view name) {
  const Module& module = Module::of(graph);
  const Edge edge = module.find(name);
  const Node& node = module.main.nodes[edge.node];
  TensorInfo info{std::string(name), declared_type(module.main, edge)};
  info.has_default = node.op == "PlaceholderWithDefault";
  if (const auto* shape = node.attributes.find_as<PartialShape>("shape")) {
    if (is_placeholder(node) || info.has_default) info.shape = *shape;
  }
  return info;
}

std::vector<std::string> outputs_of(const Graph& graph) {
  const Module& module = Module::of(graph);
  const std::vector<Node>& nodes = module.main.nodes;
  std::vector<bool> used(nodes.size());
  for (const Node& node : nodes) {
    for (const Edge input : node.inputs) used[input.node] = true;
    for (const NodeId control : node.controls) used[control] = true;
  }
  std::vector<std::string> computed;
  std::vector<std::string> sources;
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    if (node.attributes.find_as<bool>("_is_output") != nullptr) {
      computed.push_back(tensor_name(node));
      continue;
    }
    if (used[id]) continue;
    // Exporters leave stray constants and placeholders behind, and the unused ends of loops.
    const bool stray = node.inputs.empty() || node.op == "Exit" || node.op == "Switch" ||
                       node.op == "PlaceholderWithDefault" ||
                       (node.op == "Identity" && nodes[node.inputs[0].node].op == "Switch");
    add_results(node, module.library, stray ? sources : computed);
  }
  return computed.empty() ? sources : computed;
}

Inspection inspect(const Graph& graph, const std::vector<std::string>& fetches,
                   const std::vector<std::string>& feeds) {
  const Module& module = Module::of(graph);
  const std::vector<std::string> wanted = fetches.empty() ? outputs_of(graph) : fetches;
  Inspection inspection;
  for (const std::string& name : wanted) inspection.outputs.push_back(describe_tensor(graph, name));
  for (const std::string& name : feeds) inspection.inputs.push_back(describe_tensor(graph, name));
  try {
    Function selected = select(module, wanted, feeds);
    for (const Node& node : selected.nodes) {
      inspection.nodes.push_back(node.name);
      if (is_placeholder(node) || node.op == "PlaceholderWithDefault") {
        inspection.inputs.push_back(describe_tensor(graph, tensor_name(node)));
      }
    }
    tally(selected, module.library, inspection);
    compile(std::move(selected), module.library, inspection.obstacles);
    if (inspection.obstacles.empty()) judge_types_and_shapes(graph, wanted, feeds, inspection);
  } catch (const Error& error) {
    inspection.obstacles.push_back({.cause = error.what()});
  }
  return inspection;
}

std::vector<OpInfo> supported_ops() {
  std::vector<OpInfo> ops;
  for (const auto& [name, definition] : op_table().all()) {
    if (name.starts_with('_')) continue;
    ops.push_back({std::string(name), std::string(definition.signature.text()), {"cpu"}});
    if (!is_cpu_only(name)) ops.back().devices.emplace_back("cuda");
  }
  return ops;
}

}  // namespace treadle
