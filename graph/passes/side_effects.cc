#include "graph/passes/side_effects.h"

#include <algorithm>

namespace treadle {
namespace {

// The functions that a stateful node calls.
std::vector<std::string_view> callees(const Node& node, const Library& library) {
  if (library.contains(node.op)) return {node.op};
  std::vector<std::string_view> names;
  if (node.op != "If" && node.op != "While" && node.op != "StatefulPartitionedCall") return names;
  for (const auto& [key, attribute] : node.attributes.entries()) {
    if (const auto* named = std::get_if<FunctionName>(&attribute)) names.push_back(named->name);
  }
  return names;
}

// For each node, those at the other end of its data and control edges.
using Neighbours = std::vector<NodeIds>;

// Visits each node that can be reached from `open` once. It goes on only where `visit` returns
// true.
void walk(NodeIds open, const Neighbours& next, const auto& visit) {
  std::vector<bool> seen(next.size());
  while (!open.empty()) {
    const NodeId id = open.back();
    open.pop_back();
    if (seen[id]) continue;
    seen[id] = true;
    if (visit(id)) open.insert(open.end(), next[id].begin(), next[id].end());
  }
}

// How many loops of TensorFlow 1 each node's outputs lie in.
std::vector<int> loop_depths(const Function& function, const Neighbours& sources,
                             const Neighbours& readers) {
  NodeIds starts;
  for (NodeId id = 0; id < std::ssize(sources); ++id) {
    if (sources[id].empty()) starts.push_back(id);
  }
  std::vector<int> depths(sources.size());
  walk(std::move(starts), readers, [&](NodeId id) {
    for (const NodeId reader : readers[id]) {
      const Name& op = function.nodes[reader].op;
      depths[reader] = depths[id] + (op == "Enter" ? 1 : 0) - (op == "Exit" ? 1 : 0);
    }
    return true;
  });
  return depths;
}

// A target on a branch that is not taken would make the whole call dead. A Merge waits for its
// control edges without taking on their deadness.
NodeId wait_for_live(Function& function, NodeIds nodes) {
  const Name name = "(side effects)";
  const AttributeMap value({{"value", Literal(Tensor::zeros(DType::kBool, {}))}});
  const NodeId live = add_node(function, {.name = name, .op = "Const", .attributes = value});
  return add_node(function, {name, "Merge", {{live, 0}}, std::move(nodes)});
}

void add_targets(Function& function, NodeIds effects) {
  Neighbours sources(function.nodes.size());
  Neighbours readers(function.nodes.size());
  for (NodeId id = 0; id < std::ssize(sources); ++id) {
    sources[id] = function.nodes[id].controls;
    for (const Edge input : function.nodes[id].inputs) sources[id].push_back(input.node);
    for (const NodeId source : sources[id]) readers[source].push_back(id);
  }
  const auto drop_those_needed_by = [&](NodeIds ends) {
    std::vector<bool> needed(sources.size());
    walk(std::move(ends), sources, [&](NodeId id) {
      needed[id] = true;
      return true;
    });
    effects.erase_if([&](NodeId id) { return needed[id]; });
  };
  NodeIds ends = function.targets;
  for (const Edge result : function.results) ends.push_back(result.node);
  drop_those_needed_by(std::move(ends));
  if (effects.empty()) return;

  // A node inside a loop can be waited for only through an Exit that follows it.
  const std::vector<int> depths = loop_depths(function, sources, readers);
  NodeIds targets;
  walk(effects, readers, [&](NodeId id) {
    if (depths[id] <= 0) targets.push_back(id);
    return depths[id] > 0;
  });
  drop_those_needed_by(targets);
  if (!effects.empty()) {
    fail_at(function.nodes[effects.front()],
            "it is inside a loop, and nothing waits for it; make a variable of the loop depend on "
            "it, with tf.control_dependencies");
  }
  if (std::ranges::count(function.nodes, "Switch", &Node::op) > 0) {
    targets = {wait_for_live(function, std::move(targets))};
  }
  function.targets.insert(function.targets.end(), targets.begin(), targets.end());
}

}  // namespace

SideEffects::SideEffects(const Library& library, OpLookup ops) : library_(library), ops_(ops) {
  std::multimap<std::string_view, std::string_view> callers;
  std::vector<std::string_view> open;
  for (const auto& [name, entry] : library) {
    const auto* function = std::get_if<Function>(&entry);
    if (function == nullptr) {  // nothing is known of an unusable one, so it counts
      open.push_back(name);
      continue;
    }
    for (const Node& node : function->nodes) {
      if (has_trait(ops, node.op, kHasSideEffect)) open.push_back(name);
      for (const std::string_view callee : callees(node, library)) callers.emplace(callee, name);
    }
  }
  while (!open.empty()) {
    const std::string_view name = open.back();
    open.pop_back();
    if (!effectful_.insert(name).second) continue;
    for (auto [caller, end] = callers.equal_range(name); caller != end; ++caller) {
      open.push_back(caller->second);
    }
  }
}

const Function& SideEffects::kept_in(const Function& function) {
  if (const auto known = kept_.find(&function); known != kept_.end()) return known->second;
  const auto is_effectful = [&](std::string_view name) { return effectful_.contains(name); };
  NodeIds effects;
  for (NodeId id = 0; id < std::ssize(function.nodes); ++id) {
    const Node& node = function.nodes[id];
    if (has_trait(ops_, node.op, kHasSideEffect) ||
        std::ranges::any_of(callees(node, library_), is_effectful)) {
      effects.push_back(id);
    }
  }
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it is one of the graph's
  if (effects.empty()) return function;
  Function& kept = kept_[&function] = function;
  add_targets(kept, std::move(effects));
  return kept;
}

}  // namespace treadle
