#include "graph/passes/prune.h"

#include <algorithm>
#include <memory_resource>
#include <optional>
#include <unordered_map>

namespace treadle {
namespace {

class Pruner {
 public:
  Pruner(const Function& source, const Boundary& boundary) : source_(source), boundary_(boundary) {}

  Function run() {
    pruned_.num_arguments = boundary_.num_arguments;
    pruned_.nodes.resize(boundary_.num_arguments, Node{.op = std::string(kArgumentOp)});
    for (const auto& [edge, argument] : boundary_.feeds) {
      pruned_.nodes[argument].name = source_.nodes[edge.node].name;
    }
    const std::vector<NodeId> needed = find_needed();
    pruned_.nodes.reserve(boundary_.num_arguments + needed.size());
    for (const NodeId node : needed) place(node);

    for (Node& node : pruned_.nodes) renumber(node.inputs, node.controls);
    pruned_.results = boundary_.results;
    pruned_.targets = boundary_.targets;
    renumber(pruned_.results, pruned_.targets);
    return std::move(pruned_);
  }

 private:
  static constexpr NodeId kUnplaced = -1;
  static constexpr NodeId kPlacing = -2;

  // Whether the node exists only to bring in a tensor that is now fed.
  bool is_replaced(NodeId node) const {
    const auto feed = boundary_.feeds.lower_bound({node, 0});
    if (feed == boundary_.feeds.end() || feed->first.node != node) return false;
    const std::string& op = source_.nodes[node].op;
    return op.starts_with("Placeholder") || op == kArgumentOp || op == "Enter" || op == "Merge" ||
           op == "Switch";
  }

  // The node behind entry `index` of `inputs` followed by `controls`, unless it is cut off.
  std::optional<NodeId> source_of(const std::vector<Edge>& inputs,
                                  const std::vector<NodeId>& controls, size_t index) const {
    if (index < inputs.size()) {
      if (boundary_.feeds.contains(inputs[index])) return std::nullopt;
      return inputs[index].node;
    }
    const NodeId control = controls[index - inputs.size()];
    return is_replaced(control) ? std::nullopt : std::optional(control);
  }

  std::vector<NodeId> find_needed() {
    std::vector<NodeId> needed;
    const auto need = [&](const std::vector<Edge>& inputs, const std::vector<NodeId>& controls) {
      for (size_t i = 0; i < inputs.size() + controls.size(); ++i) {
        const auto node = source_of(inputs, controls, i);
        if (node && ids_.emplace(*node, kUnplaced).second) needed.push_back(*node);
      }
    };
    need(boundary_.results, boundary_.targets);
    for (size_t done = 0; done < needed.size();) {
      const Node& node = source_.nodes[needed[done++]];
      need(node.inputs, node.controls);
    }
    std::ranges::sort(needed);
    return needed;
  }

  // Appends `root` after its inputs, depth first, with a stack of our own: graphs can be long.
  void place(NodeId root) {
    if (ids_[root] != kUnplaced) return;
    ids_[root] = kPlacing;
    path_.emplace_back(root, 0);
    while (!path_.empty()) {
      auto& [id, next] = path_.back();
      const Node& node = source_.nodes[id];
      if (next == node.inputs.size() + node.controls.size()) {
        ids_[id] = add_node(pruned_, node);
        path_.pop_back();
        continue;
      }
      const auto input = source_of(node.inputs, node.controls, next++);
      if (!input || (node.op == "Merge" && source_.nodes[*input].op == "NextIteration")) continue;
      NodeId& state = ids_[*input];
      if (state == kPlacing) fail_at(node, "it is part of a cycle, so it would wait for itself");
      if (state == kUnplaced) {
        state = kPlacing;
        path_.emplace_back(*input, 0);
      }
    }
  }

  void renumber(std::vector<Edge>& inputs, std::vector<NodeId>& controls) {
    for (Edge& edge : inputs) {
      const auto feed = boundary_.feeds.find(edge);
      edge =
          feed != boundary_.feeds.end() ? Edge{feed->second, 0} : Edge{ids_[edge.node], edge.port};
    }
    std::erase_if(controls, [&](NodeId control) { return is_replaced(control); });
    for (NodeId& control : controls) control = ids_[control];
  }

  const Function& source_;
  const Boundary& boundary_;
  Function pruned_;
  // A map, so that cutting a small loop body out of a large graph is quick.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<NodeId, NodeId> ids_{&memory_};
  std::vector<std::pair<NodeId, size_t>> path_;  // nodes, and the next input of each to visit
};

}  // namespace

Function prune(const Function& function, const Boundary& boundary) {
  return Pruner(function, boundary).run();
}

Function prune(const Function& function) {
  Boundary boundary{function.num_arguments, {}, function.results, function.targets};
  for (int i = 0; i < function.num_arguments; ++i) boundary.feeds[{i, 0}] = i;
  return prune(function, boundary);
}

}  // namespace treadle
