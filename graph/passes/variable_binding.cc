// Follows handles through identities, branches and loops, to learn which variable each access
// means.
#include <algorithm>
#include <map>
#include <set>

#include "graph/base/fail.h"
#include "graph/ir/module.h"
#include "graph/passes/prune.h"
#include "graph/passes/variables.h"

namespace treadle {
namespace {

// The variables that a tensor may be a handle of.
struct Handles {
  std::set<VariableId> variables;
  // One of TensorFlow 1, which any op may take for its value.
  bool is_reference = false;
};

Node constant(const Name& name, int32_t number, NodeIds controls) {
  return {.name = name,
          .op = "Const",
          .controls = std::move(controls),
          .attributes = AttributeMap({{"value", Literal(Tensor::scalar(number))}})};
}

class Binding {
 public:
  Binding(Function& function, const Model& model, OpLookup ops)
      : function_(function),
        model_(model),
        ops_(ops),
        size_(static_cast<NodeId>(function.nodes.size())) {}

  std::vector<VariableUse> run() {
    for (bool grows = true; grows;) {  // again for what comes round a loop
      grows = false;
      for (NodeId id = 0; id < size_; ++id) grows |= follow(id);
    }
    choose_threaded();
    Boundary boundary{function_.num_arguments};
    for (NodeId id = 0; id < function_.num_arguments; ++id) boundary.feeds[{id, 0}] = id;
    for (const VariableUse& use : uses_) {
      arguments_.push_back({add({model_.variables[use.variable].name, "Placeholder"}), 0});
      boundary.feeds[arguments_.back()] = boundary.num_arguments++;
    }
    for (NodeId id = 0; id < size_; ++id) rewrite(id);
    for (Edge& result : function_.results) result = value_of(result);
    boundary.results = function_.results;
    boundary.targets = function_.targets;
    function_ = prune(std::move(function_), boundary);
    return std::move(uses_);
  }

 private:
  Node& node(NodeId id) { return function_.nodes[id]; }
  NodeId add(Node added) { return add_node(function_, std::move(added)); }

  const Handles* handles_of(Edge edge) const {
    const auto found = handles_.find(edge);
    return found != handles_.end() ? &found->second : nullptr;
  }

  int count_handles(const Node& at) const {
    const OpDeclaration* op = ops_(at.op);
    return op != nullptr
               ? std::min(op->signature.num_variables(), static_cast<int>(at.inputs.size()))
               : 0;
  }

  // An assignment to a reference gives that reference.
  bool returns_reference(const Node& at) const {
    return has_trait(ops_, at.op, kWritesVariables) && ops_(at.op)->signature.num_outputs({}) == 1;
  }

  // The outputs that are this input, if it is such a handle. TensorFlow passes a reference's very
  // memory on, so what it is read for later sees what has been written meanwhile.
  std::vector<int32_t> ports_passing(const Node& at, int input, const Handles& handles) const {
    if (at.op == "Switch") return input == 0 ? std::vector{0, 1} : std::vector<int32_t>();
    const bool passes = handles.is_reference
                            ? input == 0 && ((at.op == "Identity" && at.controls.empty()) ||
                                             returns_reference(at) ||
                                             (at.op == "Enter" && is_marked(at, "is_constant")))
                            : at.op == "Identity" || at.op == "IdentityN" || at.op == "Merge" ||
                                  at.op == "Enter" || at.op == "Exit" || at.op == "NextIteration" ||
                                  at.op == "StopGradient";
    return passes ? std::vector{at.op == "IdentityN" ? input : 0} : std::vector<int32_t>();
  }

  // Whether it has learnt anything.
  bool follow(NodeId id) {
    const Node& at = node(id);
    if (makes_variable(at)) {
      const std::optional<VariableId> variable = model_.variable_of(at);
      if (!variable) fail_at(at, "a variable inside a function needs a shared_name");
      if (use_of_.try_emplace(*variable, uses_.size()).second) uses_.push_back({*variable});
      // Inside a loop or a branch, it could not be replaced by an argument.
      use_of(*variable).is_threaded |= !at.controls.empty();
      return handles_.try_emplace({id, 0}, Handles{{*variable}, at.op.starts_with("Variable")})
          .second;
    }
    bool grows = false;
    for (int i = 0; i < std::ssize(at.inputs); ++i) {
      const Handles* from = handles_of(at.inputs[i]);
      if (from == nullptr) continue;
      for (const int32_t port : ports_passing(at, i, *from)) {
        Handles& to = handles_[{id, port}];
        to.is_reference = from->is_reference;
        for (const VariableId variable : from->variables) {
          grows |= to.variables.insert(variable).second;
        }
      }
    }
    return grows;
  }

  VariableUse& use_of(VariableId variable) { return uses_[use_of_.at(variable)]; }
  bool is_threaded(const Handles& handles) {
    return use_of(*handles.variables.begin()).is_threaded;
  }

  void choose_threaded() {
    for (const Node& at : function_.nodes) {
      for (int i = 0; i < count_handles(at); ++i) {
        const Handles* handles = handles_of(at.inputs[i]);
        if (handles == nullptr) {
          fail_at(at, fmt::format("input {} is no variable of the graph; do not feed it", i));
        }
        const bool writes = has_trait(ops_, at.op, kWritesVariables);
        for (const VariableId variable : handles->variables) {
          use_of(variable).is_written |= writes;
          use_of(variable).is_threaded |= writes || has_trait(ops_, at.op, kAsksForValue);
        }
      }
    }
    // A tensor cannot be one variable's value and another's number.
    for (bool spreads = true; spreads;) {
      spreads = false;
      for (const auto& [edge, handles] : handles_) {
        const auto threaded = [&](VariableId variable) { return use_of(variable).is_threaded; };
        if (std::ranges::none_of(handles.variables, threaded)) continue;
        for (const VariableId variable : handles.variables) {
          spreads |= !std::exchange(use_of(variable).is_threaded, true);
        }
      }
    }
  }

  void mark(Node& access, const std::vector<VariableId>& variables) {
    std::vector<int64_t> uses;
    uses.reserve(variables.size());
    for (const VariableId variable : variables) {
      uses.push_back(static_cast<int64_t>(use_of_.at(variable)));
    }
    access.attributes = with_attribute(with_attribute(access.attributes, kUsesAttribute, uses),
                                       kVariableNameAttribute, model_.variables[variables[0]].name);
  }

  // What a graph itself says in these attributes is overwritten, or it could name any file.
  void mark_table(Node& access) {
    const Variable& variable = model_.variables[*handles_.at(access.inputs[0]).variables.begin()];
    const auto set = [&](std::string_view name, Attribute value) {
      access.attributes = with_attribute(access.attributes, name, std::move(value));
    };
    if (access.attributes.find(kTableTypesAttribute) != nullptr) {
      set(kTableTypesAttribute, EmptyList());
    }
    if (!variable.table) return;
    set(kVariableNameAttribute, variable.name);
    set(kTableTypesAttribute, std::vector{variable.table->keys, variable.table->values});
    set(kMutableTableAttribute, variable.table->is_mutable);
    set(kAssetsAttribute,
        std::vector<std::string>(model_.files.assets.begin(), model_.files.assets.end()));
  }

  // For a reader that wants no handle.
  Edge value_of(Edge edge) {
    const Handles* handles = handles_of(edge);
    if (handles == nullptr || !is_threaded(*handles)) return edge;
    if (!handles->is_reference) {
      fail_at(node(edge.node), "its handle is used as a tensor; read the variable instead");
    }
    Node read{node(edge.node).name,
              "ReadVariableOp",
              {edge},
              {},
              AttributeMap({{std::string(kLateAttribute), true}})};
    mark(read, {*handles->variables.begin()});
    return {add(std::move(read)), 0};
  }

  void rewrite(NodeId id) {
    if (makes_variable(node(id))) {
      const size_t use = use_of_.at(*handles_.at({id, 0}).variables.begin());
      node(id) = uses_[use].is_threaded
                     ? constant(node(id).name, static_cast<int32_t>(use), node(id).controls)
                     : Node{node(id).name, "Identity", {arguments_[use]}};
      return;
    }
    const int handles = count_handles(node(id));
    for (int i = handles; i < std::ssize(node(id).inputs); ++i) {
      const Edge input = node(id).inputs[i];
      const Handles* given = handles_of(input);
      if (given == nullptr || !ports_passing(node(id), i, *given).empty()) continue;
      const Edge value = value_of(input);
      node(id).inputs[i] = value;
    }
    if (handles == 0) return;
    mark_table(node(id));
    if (is_threaded(handles_.at(node(id).inputs[0]))) return replace_access(id);
    if (node(id).op == "ReadVariableOp") {
      node(id) = {node(id).name, "Identity", node(id).inputs, node(id).controls};
    }
  }

  // A handle that may be one of several variables gets a branch with an access for each.
  void replace_access(NodeId id) {
    const Node access = node(id);
    std::vector<VariableId> variables;
    for (int i = 0; i < count_handles(access); ++i) {
      const std::set<VariableId>& choices = handles_.at(access.inputs[i]).variables;
      if (choices.size() > 1 && count_handles(access) > 1) {
        fail_at(access,
                "which variables it updates depends on a branch; update them inside the branch");
      }
      variables.push_back(*choices.begin());
    }
    const Edge handle = access.inputs[0];
    const std::set<VariableId>& choices = handles_.at(handle).variables;
    const bool writes = has_trait(ops_, access.op, kWritesVariables);
    if (choices.size() == 1 && !writes) return mark(node(id), variables);

    Node merge{access.name, choices.size() == 1 ? "Identity" : "Merge"};
    for (const VariableId variable : choices) {
      Node own = access;
      if (choices.size() > 1) {
        const NodeId here = add({access.name, "Identity", {handle}});
        const NodeId number =
            add(constant(access.name, static_cast<int32_t>(use_of_.at(variable)), {here}));
        const NodeId is_it = add({access.name, "Equal", {handle, {number, 0}}});
        own.inputs[0] = {add({access.name, "Switch", {handle, {is_it, 0}}}), 1};
      }
      variables[0] = variable;
      mark(own, variables);
      const Edge own_handle = own.inputs[0];
      NodeId done = add(std::move(own));
      // The outputs of a write will be the new values, so what followed it follows its handle.
      if (writes) done = add({access.name, "Identity", {own_handle}, {done}});
      merge.inputs.push_back({done, 0});
    }
    node(id) = std::move(merge);
  }

  Function& function_;
  const Model& model_;
  OpLookup ops_;
  NodeId size_;  // before any node was added
  std::map<Edge, Handles> handles_;
  std::vector<VariableUse> uses_;
  std::map<VariableId, size_t> use_of_;
  std::vector<Edge> arguments_;  // by use
};

// The outputs of a write will be the new values, so one that gives the old value is read first.
void separate_old_values(Function& function) {
  for (NodeId id = 0, size = static_cast<NodeId>(function.nodes.size()); id < size; ++id) {
    if (function.nodes[id].op != "RngReadAndSkip" || function.nodes[id].inputs.empty()) continue;
    Node write = function.nodes[id];
    const Name name = write.name;
    const NodeId read =
        add_node(function, {name, "ReadVariableOp", {write.inputs[0]}, write.controls});
    write.controls.push_back(read);
    const NodeId written = add_node(function, std::move(write));
    function.nodes[id] = {name, "Identity", {{read, 0}}, {written}};
  }
}

}  // namespace

std::vector<VariableUse> bind_variables(Function& function, const Model& model, OpLookup ops) {
  const auto concerns_variables = [&](const Node& node) {
    const OpDeclaration* op = model.variables.empty() ? nullptr : ops(node.op);
    return makes_variable(node) || (op != nullptr && op->signature.num_variables() > 0);
  };
  if (std::ranges::none_of(function.nodes, concerns_variables)) return {};
  separate_old_values(function);
  return Binding(function, model, ops).run();
}

}  // namespace treadle
