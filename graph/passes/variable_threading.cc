// Puts the accesses of a function in one order that its edges allow, and gives each the value that
// the last write before it has left. A read that follows no write comes before them all.
//
// A write on a branch that is not taken is dead, so a Merge follows it, which then passes the old
// value on. A loop carries the variables that it writes.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "graph/base/fail.h"
#include "graph/ir/module.h"
#include "graph/passes/prune.h"
#include "graph/passes/variables.h"

namespace treadle {
namespace {

using Use = int64_t;
using Values = std::map<Use, Edge>;

struct Accesses {
  std::set<Use> all;
  std::set<Use> written;
};

class Threading {
 public:
  explicit Threading(OpLookup ops) : ops_(ops) {}

  // Leaves `values` as they are when the function ends, which is then no longer pruned.
  void thread(Function& function, Values& values) {
    const bool branches = std::ranges::any_of(
        function.nodes, [&](const Node& node) { return has_trait(ops_, node.op, kBranches); });
    for (const NodeId id : order_of(function)) {
      if (is_late(function.nodes[id])) continue;
      for (const Edge input : Edges(function.nodes[id].inputs)) {
        read_if_late(function, input, values);
      }
      const std::vector<std::pair<Use, Edge>> written =
          function.nodes[id].loop ? carry(function, id, values) : access(function, id, values);
      for (const auto& [use, value] : written) {
        const Node merge{function.nodes[id].name, "Merge", {value, values.at(use)}};
        values[use] = branches ? Edge{add_node(function, merge), 0} : value;
      }
    }
    for (const Edge result : function.results) read_if_late(function, result, values);
  }

 private:
  static constexpr size_t kMostLoopNodes = 2'000'000;  // nested loops multiply

  static bool is_late(const Node& node) { return is_marked(node, kLateAttribute); }

  void add_accesses(const Node& node, Accesses& accesses) {
    if (node.loop) {
      const Accesses& inner = accesses_of(node.loop);
      accesses.all.insert(inner.all.begin(), inner.all.end());
      accesses.written.insert(inner.written.begin(), inner.written.end());
    } else if (const auto* uses = node.attributes.find_as<std::vector<Use>>(kUsesAttribute)) {
      accesses.all.insert(uses->begin(), uses->end());
      if (has_trait(ops_, node.op, kWritesVariables)) {
        accesses.written.insert(uses->begin(), uses->end());
      }
    }
  }

  const Accesses& accesses_of(const std::shared_ptr<const Loop>& loop) {
    if (const auto known = loops_.find(loop); known != loops_.end()) return known->second;
    Accesses accesses;
    for (const Node& node : loop->condition.nodes) {
      add_accesses(node, accesses);
      if (!accesses.written.empty()) {
        fail_at(node, "a loop's condition cannot write a variable; move that into the body");
      }
    }
    for (const Node& node : loop->body.nodes) add_accesses(node, accesses);
    return loops_[loop] = std::move(accesses);
  }

  // By the number of writes on the longest path that ends in each.
  std::vector<NodeId> order_of(const Function& function) {
    std::vector<int32_t> writes(function.nodes.size());
    for (NodeId id = 0; id < std::ssize(writes); ++id) {
      const Node& node = function.nodes[id];
      for (const Edge input : node.inputs) writes[id] = std::max(writes[id], writes[input.node]);
      for (const NodeId control : node.controls) writes[id] = std::max(writes[id], writes[control]);
      Accesses accesses;
      add_accesses(node, accesses);
      writes[id] += accesses.written.empty() ? 0 : 1;
    }
    std::vector<NodeId> order(writes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](NodeId id) { return std::pair(writes[id], id); });
    return order;
  }

  void read_if_late(Function& function, Edge edge, const Values& values) {
    if (is_late(function.nodes[edge.node])) access(function, edge.node, values);
  }

  // Returns the values that it writes.
  std::vector<std::pair<Use, Edge>> access(Function& function, NodeId id, const Values& values) {
    const auto* uses = function.nodes[id].attributes.find_as<std::vector<Use>>(kUsesAttribute);
    if (uses == nullptr) return {};
    // The handles of an update lie on one branch, so the first tells whether it is taken.
    const NodeId handle =
        add_node(function, {function.nodes[id].name, "Identity", {function.nodes[id].inputs[0]}});
    Node& node = function.nodes[id];
    node.controls.push_back(handle);
    std::vector<std::pair<Use, Edge>> written;
    for (int32_t i = 0; i < std::ssize(*uses); ++i) {
      node.inputs[i] = values.at((*uses)[i]);
      if (has_trait(ops_, node.op, kWritesVariables)) written.emplace_back((*uses)[i], Edge{id, i});
    }
    return written;
  }

  // `part` with arguments for the carried values after its variables, and for the others at the
  // end.
  Function widened(Function part, int num_variables, std::span<const Use> uses, int num_carried,
                   bool is_body) {
    loop_nodes_ += part.nodes.size();
    if (loop_nodes_ > kMostLoopNodes) {
      fail("its loops over variables have over the limit of {} nodes", kMostLoopNodes);
    }
    Boundary boundary{part.num_arguments + static_cast<int>(uses.size())};
    for (int i = 0; i < part.num_arguments; ++i) {
      boundary.feeds[{i, 0}] = i < num_variables ? i : i + num_carried;
    }
    Values values;
    for (int i = 0; i < std::ssize(uses); ++i) {
      values[uses[i]] = {add_node(part, {"(variable)", "Placeholder"}), 0};
      boundary.feeds[values[uses[i]]] = (i < num_carried ? num_variables : part.num_arguments) + i;
    }
    thread(part, values);
    boundary.results = part.results;
    boundary.targets = part.targets;
    for (int i = 0; is_body && i < num_carried; ++i) boundary.results.push_back(values.at(uses[i]));
    return prune(part, boundary);
  }

  std::vector<std::pair<Use, Edge>> carry(Function& function, NodeId id, const Values& values) {
    Node& node = function.nodes[id];
    const auto& [all, carried] = accesses_of(node.loop);
    if (all.empty()) return {};
    std::vector<Use> uses(carried.begin(), carried.end());
    std::ranges::set_difference(all, carried, std::back_inserter(uses));
    const auto num_variables = static_cast<int>(node.loop->body.results.size());
    const auto num_carried = static_cast<int>(carried.size());
    std::vector<std::pair<Use, Edge>> written;
    for (int i = 0; i < std::ssize(uses); ++i) {
      node.inputs.insert(
          i < num_carried ? node.inputs.begin() + num_variables + i : node.inputs.end(),
          {values.at(uses[i])});
      if (i < num_carried) written.emplace_back(uses[i], Edge{id, num_variables + i});
    }
    node.loop = std::make_shared<Loop>(
        Loop{widened(node.loop->condition, num_variables, uses, num_carried, /*is_body=*/false),
             widened(node.loop->body, num_variables, uses, num_carried, /*is_body=*/true)});
    return written;
  }

  OpLookup ops_;
  std::map<std::shared_ptr<const Loop>, Accesses> loops_;
  size_t loop_nodes_ = 0;
};

}  // namespace

void thread_variables(Function& function, std::span<const VariableUse> uses, OpLookup ops) {
  if (std::ranges::none_of(uses, &VariableUse::is_threaded)) return;
  Values values;
  for (Use use = 0; use < std::ssize(uses); ++use) {
    values[use] = {static_cast<NodeId>(function.num_arguments - std::ssize(uses) + use), 0};
  }
  Threading(ops).thread(function, values);
  for (Use use = 0; use < std::ssize(uses); ++use) {
    if (uses[use].is_written) function.results.push_back(values.at(use));
  }
  function = prune(std::move(function));
}

}  // namespace treadle
