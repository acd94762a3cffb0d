#include "treadle/inspect.h"

#include <algorithm>
#include <set>

#include "graph/base/fail.h"
#include "kernels/ops/table.h"
#include "runtime/api/call.h"
#include "runtime/api/shape_inference.h"
#include "runtime/plan/routine.h"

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

// Appends the names of a node's results. Of several, those that cannot be fetched are left out.
void add_results(const Node& node, const Library& library, std::vector<std::string>& names) {
  constexpr int64_t kMaxOutputs = 1'000'000;  // an attribute can claim any number
  const Signature* signature = signature_of(node);
  int64_t count = signature != nullptr ? signature->num_results(node.attributes).value_or(1) : 1;
  if (const auto entry = library.find(node.op); entry != library.end()) {
    if (const auto* callee = std::get_if<Function>(&entry->second)) {
      count = std::ssize(callee->results);
    }
  }
  if (count < 0) count = 1;  // so that a run reports the node
  if (count > 1 && count > kMaxOutputs - std::ssize(names)) {
    fail_at(node, fmt::format("it gives the graph over {} outputs; name the tensors to fetch",
                              kMaxOutputs));
  }
  for (int32_t port = 0; port < count; ++port) {
    if (count > 1 && signature != nullptr) {
      const std::optional<DType> dtype = signature->output_type(node.attributes, port);
      if (dtype && is_object(*dtype)) continue;
    }
    names.push_back(tensor_name(node, port));
  }
}

// Counts the nodes of `function`, and once each those of the functions that they call.
void tally(const Function& selected, const Library& library, Inspection& inspection) {
  std::set<const Function*> seen;
  std::vector<const Function*> open = {&selected};
  const auto follow = [&](const std::string& name) {
    const auto entry = library.find(name);
    const auto* callee = entry == library.end() ? nullptr : std::get_if<Function>(&entry->second);
    if (callee != nullptr && seen.insert(callee).second) open.push_back(callee);
  };
  while (!open.empty()) {
    const Function& function = *open.back();
    open.pop_back();
    for (const Node& node : std::span(function.nodes).subspan(function.num_arguments)) {
      ++inspection.op_counts[node.op.string()];
      follow(node.op.string());
      for (const auto& [name, attribute] : node.attributes.entries()) {
        if (const auto* literal = std::get_if<Literal>(&attribute)) {
          inspection.weight_bytes = std::min<int64_t>(
              inspection.weight_bytes + static_cast<int64_t>(literal->bytes()), INT64_MAX / 2);
        } else if (const auto* named = std::get_if<FunctionName>(&attribute)) {
          follow(named->name);
        }
      }
    }
  }
}

std::span<const SignatureInfo::End> signature_inputs(const Graph& graph) {
  return graph.signature() != nullptr ? std::span(graph.signature()->inputs)
                                      : std::span<const SignatureInfo::End>();
}

// Training leaves these in a checkpoint's graph, and nobody means them by its outputs.
bool is_housekeeping(const Node& node) {
  return makes_variable(node) || has_trait(find_op, node.op, kWritesVariables) ||
         has_trait(find_op, node.op, kAsksForValue) || node.op.ends_with("Summary") ||
         node.name.starts_with("save/") || node.name.starts_with("gradients/") ||
         node.name.ends_with("/read") || node.name.ends_with("/Read/ReadVariableOp");
}

TensorInfo describe_as(const Graph& graph, std::string_view name, std::string_view tensor) {
  const Module& module = Module::of(graph);
  const Edge edge = module.find(tensor);
  const Node& node = module.main.nodes[edge.node];
  TensorInfo info{std::string(name), declared_type(module.main, edge)};
  info.has_default = node.op == "PlaceholderWithDefault";
  if (const auto* shape = node.attributes.find_as<PartialShape>("shape")) {
    if (is_placeholder(node) || info.has_default) info.shape = *shape;
  }
  for (const SignatureInfo::End& input : signature_inputs(graph)) {
    if (input.tensor != tensor) continue;
    if (!info.dtype) info.dtype = input.dtype;
    // Exporters leave a shape out, which reads as a scalar's.
    if (!is_placeholder(node) && !info.has_default && input.shape.sizes &&
        !input.shape.sizes->empty()) {
      info.shape = input.shape;
    }
  }
  return info;
}

// The signature's inputs that the selection needs. One may stand for a tensor that is not a
// placeholder, such as the output of a parser.
void add_signature_inputs(const Graph& graph, const Function& selected,
                          std::vector<std::string>& feeds) {
  const Module& module = Module::of(graph);
  const size_t given = feeds.size();
  for (const SignatureInfo::End& input : signature_inputs(graph)) {
    const Edge edge = module.find(input.tensor);
    const auto is_it = [&](const std::string& name) {
      return module.find(feed_tensor(graph, name)) == edge;
    };
    const auto computed = std::span(selected.nodes).subspan(given);
    if (std::ranges::none_of(feeds, is_it) &&
        std::ranges::count(computed, module.main.nodes[edge.node].name, &Node::name) > 0) {
      feeds.push_back(input.key);
    }
  }
}

}  // namespace

TensorInfo describe_tensor(const Graph& graph, std::string_view name) {
  return describe_as(graph, name, feed_tensor(graph, name));
}

TensorInfo describe_fetch(const Graph& graph, std::string_view name) {
  return describe_as(graph, name, fetch_tensor(graph, name));
}

std::vector<std::string> outputs_of(const Graph& graph) {
  if (const SignatureInfo* signature = graph.signature()) {
    if (signature->outputs.empty()) {
      fail("signature '{}' has no outputs, and so names nothing to run; have it return a value",
           signature->key);
    }
    std::vector<std::string> keys(signature->outputs.size());
    std::ranges::transform(signature->outputs, keys.begin(), &SignatureInfo::End::key);
    return keys;
  }
  if (!graph.signatures().empty()) {
    fail("the model has no default signature; choose one of {}, or name the tensors to fetch",
         list_signatures(graph));
  }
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
    if (is_marked(node, kIsOutputAttribute)) {
      computed.push_back(tensor_name(node));
      continue;
    }
    if (used[id] || (!module.model.variables.empty() && is_housekeeping(node))) continue;
    // Exporters leave stray constants and placeholders behind, and the unused ends of loops.
    const bool stray = node.inputs.empty() || node.op == "Exit" || node.op == "Switch" ||
                       node.op == "PlaceholderWithDefault" ||
                       (node.op == "Identity" && nodes[node.inputs[0].node].op == "Switch");
    add_results(node, module.library, stray ? sources : computed);
  }
  return computed.empty() ? sources : computed;
}

Inspection inspect(const Graph& graph, const std::vector<std::string>& fetches,
                   const std::vector<std::string>& feeds, const std::vector<std::string>& targets) {
  const Module& module = Module::of(graph);
  const std::vector<std::string> wanted =
      fetches.empty() && targets.empty() ? outputs_of(graph) : fetches;
  Inspection inspection;
  for (const std::string& name : wanted) inspection.outputs.push_back(describe_fetch(graph, name));
  for (const std::string& name : targets) describe_fetch(graph, name);
  for (const std::string& name : feeds) inspection.inputs.push_back(describe_tensor(graph, name));
  try {
    Function selected = select(graph, wanted, feeds, targets);
    std::vector<std::string> cuts = feeds;
    add_signature_inputs(graph, selected, cuts);
    if (cuts.size() > feeds.size()) selected = select(graph, wanted, cuts, targets);
    for (const std::string& name : std::span(cuts).subspan(feeds.size())) {
      inspection.inputs.push_back(describe_tensor(graph, name));
    }
    for (const Node& node : selected.nodes) {
      inspection.nodes.emplace_back(node.name);
      if (is_placeholder(node) || node.op == "PlaceholderWithDefault") {
        inspection.inputs.push_back(describe_tensor(graph, tensor_name(node)));
      }
    }
    tally(selected, module.library, inspection);
    for (const VariableUse& use :
         compile(std::move(selected), module, inspection.obstacles).variables) {
      const Variable& variable = module.model.variables[use.variable];
      if (variable.value) {
        inspection.weight_bytes += static_cast<int64_t>(variable.value->bytes());
      } else if (!use.is_threaded &&
                 (!module.model.files.is_meta_graph ||
                  (!variable.is_unsaved &&
                   (variable.is_saved || module.model.setup_targets.empty())))) {
        inspection.obstacles.push_back(
            {variable.name, "variable",
             "it has no value; load the SavedModel or checkpoint that has it, or freeze the model "
             "with `python -m treadle.freeze`"});
      }
    }
    if (inspection.obstacles.empty()) {
      // An input with a default counts as fed, since it may be.
      std::vector<std::string> inputs(inspection.inputs.size());
      std::ranges::transform(inspection.inputs, inputs.begin(), &TensorInfo::name);
      infer_results(Call(graph, wanted, std::move(inputs), targets), module, inspection.outputs);
    }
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
    if (!definition.has(kCpuOnly)) ops.back().devices.emplace_back("cuda");
  }
  return ops;
}

}  // namespace treadle
