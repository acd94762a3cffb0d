#include "graph/ir/module.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "graph/base/fail.h"

namespace treadle {
namespace {

struct TensorName {
  std::string_view node;
  int32_t port = 0;
};

TensorName split_port(std::string_view name) {
  size_t digits = name.size();
  while (digits > 0 && name[digits - 1] >= '0' && name[digits - 1] <= '9') --digits;
  if (digits == 0 || name[digits - 1] != ':') return {name};
  int32_t port = 0;
  const char* last = name.data() + name.size();
  const auto [end, error] = std::from_chars(name.data() + digits, last, port);
  if (error != std::errc() || end != last) return {name};
  return {name.substr(0, digits - 1), port};
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// People often leave out a node's scope, so a name is also compared with the end of each node's.
const Node* nearest(const std::vector<Node>& nodes, std::string_view name) {
  constexpr size_t kCompared = 200;  // bounds the quadratic cost
  const auto tail = [](std::string_view text, size_t size) {
    return text.substr(text.size() - std::min(size, text.size()));
  };
  name = tail(name, kCompared);
  const Node* best = nullptr;
  size_t least = SIZE_MAX;
  for (const Node& node : nodes) {
    const size_t distance = std::min(edit_distance(name, tail(node.name, kCompared)),
                                     edit_distance(name, tail(node.name, name.size())) + 1);
    if (distance < least) std::tie(least, best) = std::pair(distance, &node);
  }
  return best;
}

std::string_view tensor_of(std::string_view name, std::span<const SignatureInfo::End> first,
                           std::span<const SignatureInfo::End> second) {
  for (const auto ends : {first, second}) {
    const auto found = std::ranges::find(ends, name, &SignatureInfo::End::key);
    if (found != ends.end()) return found->tensor;
  }
  return name;
}

// For an error: the keys of the signature's inputs, or else the placeholders.
std::string describe_inputs(const Graph& graph) {
  constexpr size_t kMostListed = 50;
  std::vector<std::string_view> names;
  if (const SignatureInfo* signature = graph.signature()) {
    for (const SignatureInfo::End& input : signature->inputs) names.emplace_back(input.key);
  } else {
    for (const Node& node : Module::of(graph).main.nodes) {
      if (node.op.starts_with("Placeholder")) names.emplace_back(node.name);
    }
  }
  if (names.empty()) return "there are no inputs";
  std::string text = "the inputs are";
  for (size_t i = 0; i < std::min(names.size(), kMostListed); ++i) {
    text += fmt::format("{} '{}'", i == 0 ? "" : ",", names[i]);
  }
  if (names.size() > kMostListed) text += fmt::format(" and {} more", names.size() - kMostListed);
  return text;
}

}  // namespace

void add_input(Node& node, std::string_view name, const NameIndex& ids) {
  const bool control = name.starts_with('^');
  const TensorName tensor = split_port(name.substr(control ? 1 : 0));
  const auto found = ids.find(tensor.node);
  if (!found) fail_at(node, fmt::format("its input '{}' is made by no node", name));
  if (control) {
    node.controls.push_back(*found);
  } else {
    node.inputs.push_back({*found, tensor.port});
  }
}

Function link(std::vector<NamedNode> nodes) {
  Function function;
  function.nodes.reserve(nodes.size());
  for (Node& node : nodes) function.nodes.push_back(std::move(node));
  const NameIndex ids(function.nodes);
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].input_names) add_input(function.nodes[i], name, ids);
  }
  return function;
}

std::string tensor_name(const Node& node, int32_t port) {
  const bool bare = port == 0 && split_port(node.name).node == node.name;
  return bare ? node.name.string() : fmt::format("{}:{}", node.name, port);
}

Model model_of(const Function& main, const Library& library) {
  Model model;
  model.add_variables(main);
  for (const auto& [name, entry] : library) {
    if (const auto* function = std::get_if<Function>(&entry)) model.add_variables(*function);
  }
  return model;
}

std::string_view feed_tensor(const Graph& graph, std::string_view name) {
  const SignatureInfo* signature = graph.signature();
  const std::string_view tensor =
      signature != nullptr ? tensor_of(name, signature->inputs, signature->outputs) : name;
  try {
    Module::of(graph).find(tensor);
  } catch (const Error& error) {
    fail("{}; {}", error.what(), describe_inputs(graph));
  }
  return tensor;
}

std::string_view fetch_tensor(const Graph& graph, std::string_view name) {
  const SignatureInfo* signature = graph.signature();
  return signature != nullptr ? tensor_of(name, signature->outputs, signature->inputs) : name;
}

Module::Module(Function nodes, NameIndex ids, Library functions, Model model,
               std::shared_ptr<WeightCache> cache)
    : main(std::move(nodes)),
      library(std::move(functions)),
      model(std::move(model)),
      weights(std::move(cache)),
      ids_(std::move(ids)) {}

Graph Module::make_graph(Function nodes, NameIndex ids, Library functions, Model model,
                         std::shared_ptr<WeightCache> cache) {
  return Graph(std::make_shared<const Module>(
      std::move(nodes), std::move(ids), std::move(functions), std::move(model), std::move(cache)));
}

Edge Module::find(std::string_view name) const {
  const TensorName tensor = split_port(name);
  if (const auto found = ids_.find(tensor.node)) {
    return {*found, tensor.port};
  }
  const Node* near = nearest(main.nodes, tensor.node);
  if (near == nullptr) fail("the graph has no node '{}'", tensor.node);
  fail("the graph has no node '{}'; the nearest name is '{}'", tensor.node, near->name);
}

Graph::Graph(std::shared_ptr<const Module> module) : module_(std::move(module)) {
  for (const SignatureInfo& each : signatures()) {
    if (each.key == "serving_default" || signatures().size() == 1) signature_ = &each;
  }
}

std::span<const SignatureInfo> Graph::signatures() const { return module_->model.signatures; }

const ModelFiles& Graph::files() const { return module_->model.files; }

Graph Graph::with_signature(std::string_view key) const {
  const auto found = std::ranges::find(signatures(), key, &SignatureInfo::key);
  if (found == signatures().end() && !key.empty()) {
    fail("the model has no signature '{}'; it has {}", key, list_signatures(*this));
  }
  Graph other = *this;
  other.signature_ = key.empty() ? nullptr : &*found;
  return other;
}

std::string list_signatures(const Graph& graph) {
  std::string keys;
  for (const SignatureInfo& each : graph.signatures()) keys += fmt::format(", '{}'", each.key);
  return keys.empty() ? "none" : keys.substr(2);
}

std::vector<VariableInfo> Graph::variables() const {
  std::vector<VariableInfo> infos;
  for (const Variable& variable : module_->model.variables) {
    if (!variable.table) infos.push_back(static_cast<const VariableInfo&>(variable));
  }
  return infos;
}

std::vector<NodeInfo> Graph::nodes() const {
  const std::vector<Node>& nodes = module_->main.nodes;
  std::vector<NodeInfo> infos;
  infos.reserve(nodes.size());
  for (const Node& node : nodes) {
    NodeInfo& info = infos.emplace_back(NodeInfo{node.name.string(), node.op.string()});
    for (const auto [source, port] : node.inputs) {
      info.inputs.push_back(tensor_name(nodes[source], port));
    }
    for (const NodeId source : node.controls) {
      info.inputs.push_back("^" + nodes[source].name.string());
    }
  }
  return infos;
}

}  // namespace treadle
