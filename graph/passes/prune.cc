#include "graph/passes/prune.h"

#include <algorithm>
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
      marks_[edge.node].fed_port = edge.port;
      marks_[edge.node].argument = argument;
      marks_[edge.node].is_replaced = only_brings_in(source_.nodes[edge.node].op);
    }
    if (boundary_.skips_identities) mark_identities();
    order_.reserve(mark_needed());
    for (NodeId id = 0; id < std::ssize(marks_); ++id) {
      if (marks_[id].state == State::kNeeded) place(id);
    }

    const size_t count = boundary_.num_arguments + order_.size();
    reserve_populated(pruned.nodes, count, count + count / 8);  // the next pass may add a few
    pruned.nodes.resize(boundary_.num_arguments, Node{.op = kArgumentOp});
    for (const auto& [edge, argument] : boundary_.feeds) {
      pruned.nodes[argument].name = source_.nodes[edge.node].name;
    }
    for (const NodeId id : order_) {
      Node& node = pruned.nodes.emplace_back(take(id));
      for (Edge& input : node.inputs) input = past_identities(input);
      renumber(node.inputs, node.controls);
    }
    renumber(pruned.results, pruned.targets);
    return pruned;
  }

 private:
  enum class State : uint8_t { kUnneeded, kNeeded, kPlacing, kPlaced };

  static constexpr NodeId kUnfed = -1;

  struct Mark {
    NodeId id = 0;  // in the pruned function
    State state = State::kUnneeded;
    bool is_replaced = false;  // it is fed, and exists only to bring that in
    bool forwards = false;     // it is an Identity, whose readers take `input` instead
    Edge input;
    int32_t fed_port = 0;
    NodeId argument = kUnfed;  // that this port becomes. Few nodes have another that is fed.
  };

  static bool only_brings_in(std::string_view op) {
    return op.starts_with("Placeholder") || op == kArgumentOp || op == "Enter" || op == "Merge" ||
           op == "Switch";
  }

  NodeId argument_for(Edge edge) const {
    const Mark& mark = marks_[edge.node];
    if (mark.argument == kUnfed || mark.fed_port == edge.port) return mark.argument;
    const auto found = boundary_.feeds.find(edge);
    return found != boundary_.feeds.end() ? found->second : kUnfed;
  }

  void mark_identities() {
    for (size_t id = 0; id < marks_.size(); ++id) {
      const Node& node = source_.nodes[id];
      if (node.op != "Identity" || node.inputs.size() != 1 || !node.controls.empty()) continue;
      // Any other attribute is left to be judged.
      const auto is_type = [](const AttributeMap::Entry& entry) {
        return entry.first == "T" && std::holds_alternative<DType>(entry.second);
      };
      marks_[id].forwards =
          marks_[id].argument == kUnfed && std::ranges::all_of(node.attributes.entries(), is_type);
      marks_[id].input = node.inputs[0];
    }
  }

  // Only past a few, as they may form a cycle, or a long chain that many read.
  Edge past_identities(Edge edge) const {
    constexpr int kMost = 8;
    for (int i = 0; i < kMost && marks_[edge.node].forwards && edge.port == 0; ++i) {
      edge = marks_[edge.node].input;
    }
    return edge;
  }

  // Visits the nodes behind its inputs and then its control edges, but for those that are cut off.
  template <class Visit>
  void for_each_source(const Node& node, const Visit& visit) const {
    for (const Edge input : node.inputs) {
      const Edge edge = past_identities(input);
      if (argument_for(edge) == kUnfed) visit(edge.node);
    }
    for (const NodeId control : node.controls) {
      if (!marks_[control].is_replaced) visit(control);
    }
  }

  // Returns how many there are.
  size_t mark_needed() {
    std::vector<NodeId> needed;
    needed.reserve(marks_.size());
    const auto need = [&](NodeId id) {
      if (marks_[id].state != State::kUnneeded) return;
      marks_[id].state = State::kNeeded;
      needed.push_back(id);
    };
    for (const Edge result : boundary_.results) {
      if (argument_for(result) == kUnfed) need(result.node);
    }
    for (const NodeId target : boundary_.targets) {
      if (!marks_[target].is_replaced) need(target);
    }
    for (size_t done = 0; done < needed.size();) {
      for_each_source(source_.nodes[needed[done++]], need);
    }
    return needed.size();
  }

  // Appends `root` after its inputs, depth first, with a stack of our own: graphs can be long. A
  // node is met once to stack its inputs above it, and once more to be appended.
  void place(NodeId root) {
    for (stack_.push_back(root); !stack_.empty();) {
      const NodeId id = stack_.back();
      Mark& mark = marks_[id];
      if (mark.state == State::kNeeded) {
        mark.state = State::kPlacing;
        stack_inputs(source_.nodes[id]);
        continue;
      }
      stack_.pop_back();
      if (std::exchange(mark.state, State::kPlaced) == State::kPlaced) continue;
      mark.id = boundary_.num_arguments + static_cast<NodeId>(order_.size());
      order_.push_back(id);
    }
  }

  void stack_inputs(const Node& node) {
    const auto below = std::ssize(stack_);
    for_each_source(node, [&](NodeId input) {
      if (marks_[input].state == State::kPlaced) return;
      if (node.op == "Merge" && source_.nodes[input].op == "NextIteration") return;
      if (marks_[input].state == State::kPlacing) {
        fail_at(node, "it is part of a cycle, so it would wait for itself");
      }
      stack_.push_back(input);
    });
    std::reverse(stack_.begin() + below, stack_.end());
  }

  void renumber(Edges& inputs, NodeIds& controls) const {
    for (Edge& edge : inputs) {
      const NodeId argument = argument_for(edge);
      edge = argument != kUnfed ? Edge{argument, 0} : Edge{marks_[edge.node].id, edge.port};
    }
    if (controls.empty()) return;
    controls.erase_if([&](NodeId control) { return marks_[control].is_replaced; });
    for (NodeId& control : controls) control = marks_[control].id;
  }

  const Function& source_;
  const Boundary& boundary_;
  std::vector<Mark> marks_;
  std::vector<NodeId> order_;
  std::vector<NodeId> stack_;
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
