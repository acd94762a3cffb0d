#include "graph/passes/prune.h"

#include <optional>
#include <utility>

#include "graph/base/pages.h"

namespace treadle {
namespace {

class Pruner {
 public:
  Pruner(const Function& source, const Boundary& boundary)
      : source_(source), boundary_(boundary), marks_(source.nodes.size()) {}

  // `take` gives a node of the source, which is then not looked at again.
  template <class Take>
  Function run(const Take& take) {
    Function pruned{.num_arguments = boundary_.num_arguments,
                    .results = boundary_.results,
                    .targets = boundary_.targets};
    for (const auto& [edge, argument] : boundary_.feeds) {
      marks_[edge.node].is_fed = true;
      marks_[edge.node].is_replaced = only_brings_in(source_.nodes[edge.node].op);
    }
    order_.reserve(mark_needed());
    for (NodeId id = 0; id < std::ssize(marks_); ++id) place(id);

    const size_t count = boundary_.num_arguments + order_.size();
    reserve_populated(pruned.nodes, count, count + count / 8);  // the next pass may add a few
    pruned.nodes.resize(boundary_.num_arguments, Node{.op = kArgumentOp});
    for (const auto& [edge, argument] : boundary_.feeds) {
      pruned.nodes[argument].name = source_.nodes[edge.node].name;
    }
    for (const NodeId id : order_) {
      Node& node = pruned.nodes.emplace_back(take(id));
      renumber(node.inputs, node.controls);
    }
    renumber(pruned.results, pruned.targets);
    return pruned;
  }

 private:
  enum class State : uint8_t { kUnneeded, kNeeded, kPlacing, kPlaced };

  struct Mark {
    NodeId id = 0;  // in the pruned function
    State state = State::kUnneeded;
    bool is_fed = false;       // some output of it is
    bool is_replaced = false;  // and it exists only to bring that in
  };

  static bool only_brings_in(std::string_view op) {
    return op.starts_with("Placeholder") || op == kArgumentOp || op == "Enter" || op == "Merge" ||
           op == "Switch";
  }

  bool is_fed(Edge edge) const {
    return marks_[edge.node].is_fed && boundary_.feeds.contains(edge);
  }

  // The node behind entry `index` of `inputs` followed by `controls`, unless it is cut off.
  std::optional<NodeId> source_of(const Edges& inputs, const NodeIds& controls,
                                  size_t index) const {
    if (index < inputs.size()) {
      if (is_fed(inputs[index])) return std::nullopt;
      return inputs[index].node;
    }
    const NodeId control = controls[index - inputs.size()];
    return marks_[control].is_replaced ? std::nullopt : std::optional(control);
  }

  // Returns how many there are.
  size_t mark_needed() {
    std::vector<NodeId> needed;
    const auto need = [&](const Edges& inputs, const NodeIds& controls) {
      for (size_t i = 0; i < inputs.size() + controls.size(); ++i) {
        const auto node = source_of(inputs, controls, i);
        if (!node || marks_[*node].state != State::kUnneeded) continue;
        marks_[*node].state = State::kNeeded;
        needed.push_back(*node);
      }
    };
    need(boundary_.results, boundary_.targets);
    for (size_t done = 0; done < needed.size();) {
      const Node& node = source_.nodes[needed[done++]];
      need(node.inputs, node.controls);
    }
    return needed.size();
  }

  // Appends `root` after its inputs, depth first, with a stack of our own: graphs can be long.
  void place(NodeId root) {
    if (marks_[root].state != State::kNeeded) return;
    marks_[root].state = State::kPlacing;
    path_.emplace_back(root, 0);
    while (!path_.empty()) {
      auto& [id, next] = path_.back();
      const Node& node = source_.nodes[id];
      if (next == node.inputs.size() + node.controls.size()) {
        marks_[id].id = boundary_.num_arguments + static_cast<NodeId>(order_.size());
        marks_[id].state = State::kPlaced;
        order_.push_back(id);
        path_.pop_back();
        continue;
      }
      const auto input = source_of(node.inputs, node.controls, next++);
      if (!input || marks_[*input].state == State::kPlaced) continue;
      if (node.op == "Merge" && source_.nodes[*input].op == "NextIteration") continue;
      if (std::exchange(marks_[*input].state, State::kPlacing) == State::kPlacing) {
        fail_at(node, "it is part of a cycle, so it would wait for itself");
      }
      path_.emplace_back(*input, 0);
    }
  }

  void renumber(Edges& inputs, NodeIds& controls) const {
    for (Edge& edge : inputs) {
      edge =
          is_fed(edge) ? Edge{boundary_.feeds.at(edge), 0} : Edge{marks_[edge.node].id, edge.port};
    }
    controls.erase_if([&](NodeId control) { return marks_[control].is_replaced; });
    for (NodeId& control : controls) control = marks_[control].id;
  }

  const Function& source_;
  const Boundary& boundary_;
  std::vector<Mark> marks_;
  std::vector<NodeId> order_;
  std::vector<std::pair<NodeId, size_t>> path_;  // nodes, and the next input of each to visit
};

}  // namespace

Function prune(const Function& function, const Boundary& boundary) {
  return Pruner(function, boundary).run([&](NodeId id) -> auto& { return function.nodes[id]; });
}

Function prune(Function&& function, const Boundary& boundary) {
  return Pruner(function, boundary).run([&](NodeId id) -> auto&& {
    return std::move(function.nodes[id]);
  });
}

Function prune(Function function) {
  Boundary boundary{function.num_arguments, {}, function.results, function.targets};
  for (int i = 0; i < function.num_arguments; ++i) boundary.feeds[{i, 0}] = i;
  return prune(std::move(function), boundary);
}

}  // namespace treadle
