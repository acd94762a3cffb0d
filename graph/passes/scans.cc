#include "graph/passes/scans.h"

#include <algorithm>

#include "graph/passes/prune.h"
#include "graph/passes/sequences.h"

namespace treadle {
namespace {

using Role = ScanForm::Role;

// The input at which a node takes a sequence, if it does. The index follows it.
std::optional<size_t> sequence_input(const Node& node) {
  if (reads_item(node)) return 0;
  if (node.op == kItemProductOp) return 2;
  return std::nullopt;
}

class Recognition {
 public:
  explicit Recognition(const Loop& loop)
      : condition_(loop.condition), body_(loop.body), variables_(std::ssize(body_.results)) {
    form_.roles.assign(variables_, Role::kState);
    form_.roles.resize(body_.num_arguments, Role::kInvariant);
    boundary_ = {body_.num_arguments, {}, {}, body_.targets};
    for (int i = 0; i < body_.num_arguments; ++i) boundary_.feeds[{i, 0}] = i;
  }

  std::optional<ScanForm> run() {
    // A branch could leave a counter or a list dead, which the cell would not notice.
    const auto branches = [](const Node& node) {
      return node.op == "Switch" || node.op == kBranchOp;
    };
    if (std::ranges::any_of(body_.nodes, branches)) return std::nullopt;
    for (NodeId i = 0; i < variables_; ++i) find_counter(i);
    if (!only_compares() || !add_limits(condition_.results[0])) return std::nullopt;
    for (NodeId i = 0; i < variables_; ++i) {
      if (form_.roles[i] != Role::kCounter) boundary_.results.push_back(result_of_cell(i));
    }
    form_.cell = prune(body_, boundary_);
    const bool finds_sequences = mark_sequences();
    return finds_sequences && keeps_to_roles() ? std::optional(std::move(form_)) : std::nullopt;
  }

 private:
  NodeId source(Edge edge) const { return skip_identities(body_, edge).node; }

  std::optional<Role> role_of(const Function& function, Edge edge) const {
    const NodeId id = skip_identities(function, edge).node;
    return id < function.num_arguments ? std::optional(form_.roles[id]) : std::nullopt;
  }

  // The nodes from `edge` back to its source are left out of the cell, but not what they wait for.
  void keep_controls(Edge edge) {
    for (const NodeId last = source(edge);; edge = body_.nodes[edge.node].inputs[0]) {
      const NodeIds& controls = body_.nodes[edge.node].controls;
      boundary_.targets.insert(boundary_.targets.end(), controls.begin(), controls.end());
      if (edge.node == last) return;
    }
  }

  void find_counter(NodeId variable) {
    if (!is_counter(body_, variable)) return;
    const Node& sum = body_.nodes[source(body_.results[variable])];
    form_.roles[variable] = Role::kCounter;
    for (const Edge edge : {body_.results[variable], sum.inputs[0], sum.inputs[1]}) {
      keep_controls(edge);
    }
  }

  Edge result_of_cell(NodeId variable) {
    const Edge next = body_.results[variable];
    const Node& write = body_.nodes[source(next)];
    if (write.op == "TensorArrayWriteV3" && write.inputs.size() == 4 &&
        role_of(body_, write.inputs[0]) == Role::kInvariant &&
        role_of(body_, write.inputs[1]) == Role::kCounter && source(write.inputs[3]) == variable) {
      form_.roles[variable] = Role::kFlow;
      form_.arrays[variable] = source(write.inputs[0]);
      for (const Edge edge : {next, write.inputs[0], write.inputs[1], write.inputs[3]}) {
        keep_controls(edge);
      }
      return write.inputs[2];
    }
    if (write.op != "TensorListSetItem" || write.inputs.size() != 3 ||
        source(write.inputs[0]) != variable) {
      return next;
    }
    if (role_of(body_, write.inputs[1]) == Role::kCounter) {
      form_.roles[variable] = Role::kList;
    } else if (int32_constant(body_.nodes[source(write.inputs[1])]) == 0) {
      form_.roles[variable] = Role::kLastItem;
    } else {
      return next;
    }
    for (const Edge edge : {next, write.inputs[0], write.inputs[1]}) keep_controls(edge);
    return write.inputs[2];
  }

  // The condition will not run, so it must have nothing else to do.
  bool only_compares() const {
    return std::ranges::all_of(condition_.nodes, [](const Node& node) {
      return node.op == kArgumentOp || node.op == "Identity" || node.op == "Const" ||
             node.op == "NoOp" || node.op == "Less" || node.op == "LogicalAnd";
    });
  }

  bool add_limits(Edge verdict) {
    constexpr size_t kMostComparisons = 8;
    std::vector<Edge> open = {verdict};
    while (!open.empty() && open.size() + form_.limits.size() <= kMostComparisons) {
      const Node& node = condition_.nodes[skip_identities(condition_, open.back()).node];
      open.pop_back();
      if (node.inputs.size() != 2) return false;
      if (node.op == "LogicalAnd") {
        open.insert(open.end(), node.inputs.begin(), node.inputs.end());
        continue;
      }
      if (role_of(condition_, node.inputs[0]) != Role::kCounter) return false;
      const NodeId limit = skip_identities(condition_, node.inputs[1]).node;
      if (role_of(condition_, {limit}) == Role::kInvariant) {
        form_.limits.push_back({.argument = limit});
      } else if (const auto constant = int32_constant(condition_.nodes[limit])) {
        form_.limits.push_back({.constant = *constant});
      } else {
        return false;
      }
    }
    return open.empty();
  }

  // Whether the node reads the item of its pass.
  bool reads_own_item(const Node& node) const {
    const std::optional<size_t> input = sequence_input(node);
    if (!input || *input + 1 >= node.inputs.size()) return false;
    const std::optional<Role> role = role_of(form_.cell, node.inputs[*input]);
    return (role == Role::kInvariant || role == Role::kSequence) &&
           role_of(form_.cell, node.inputs[*input + 1]) == Role::kCounter;
  }

  // False if there is none.
  bool mark_sequences() {
    for (const Node& node : form_.cell.nodes) {
      if (!reads_own_item(node)) continue;
      const Edge sequence = node.inputs[*sequence_input(node)];
      form_.roles[skip_identities(form_.cell, sequence).node] = Role::kSequence;
    }
    return std::ranges::count(form_.roles, Role::kSequence) > 0;
  }

  // The cell is not given the true counters, sequences or lists, so nothing else may read them.
  bool keeps_to_roles() const {
    const Function& cell = form_.cell;
    const auto is_true_value = [&](Edge edge) {
      const Role role = role_of(cell, edge).value_or(Role::kState);
      return role == Role::kState || role == Role::kInvariant;
    };
    for (const Node& node : cell.nodes) {
      if (node.op == "Identity") continue;
      Edges inputs = node.inputs;
      if (reads_own_item(node)) {
        Edge* const sequence = inputs.begin() + *sequence_input(node);
        inputs.erase(sequence, sequence + 2);
      }
      if (!std::ranges::all_of(inputs, is_true_value)) return false;
    }
    return std::ranges::all_of(cell.results, is_true_value);
  }

  const Function& condition_;
  const Function& body_;
  int64_t variables_;
  Boundary boundary_;  // of the cell
  ScanForm form_;
};

}  // namespace

std::optional<ScanForm> scan_form_of(const Loop& loop) { return Recognition(loop).run(); }

}  // namespace treadle
