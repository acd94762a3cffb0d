#include "runtime/api/setup.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "graph/passes/prune.h"
#include "kernels/ops/table.h"

namespace treadle {
namespace {

// An init op is mostly a group of others, which can fail apart.
std::vector<std::string> parts_of(const Module& module, const std::vector<std::string>& targets) {
  std::vector<NodeId> open;
  for (auto target = targets.rbegin(); target != targets.rend(); ++target) {
    open.push_back(module.find(*target).node);
  }
  std::vector<std::string> parts;
  for (std::set<NodeId> seen; !open.empty();) {
    const NodeId id = open.back();
    open.pop_back();
    if (!seen.insert(id).second) continue;
    const Node& node = module.main.nodes[id];
    if (node.op == "NoOp") {
      std::ranges::reverse_copy(node.controls, std::back_inserter(open));
    } else {
      parts.push_back(tensor_name(node));
    }
  }
  return parts;
}

// Takes the values from the variables that `target` could have written: those that an op is given
// to write, and any that a function or an unknown op is given.
void spoil(SessionCore& session, const std::string& target, const std::string& cause) {
  const Module& module = Module::of(session.graph());
  const Function part = prune(module.main, {.targets = {module.find(target).node}});
  VariableStore::Transaction transaction(session.variables(), nullptr);
  for (const Node& node : part.nodes) {
    const OpDeclaration* op = find_op(node.op);
    const bool is_opaque = op == nullptr || node.attributes.find("f") != nullptr ||
                           node.op == "If" || node.op == "While";
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Node& source = part.nodes[node.inputs[i].node];
      const std::optional<VariableId> id = module.model.variable_of(source);
      const bool writes = is_opaque
                              ? source.op != "VariableV2"
                              : op->has(kWritesVariables) && i < op->signature.num_variables();
      if (id && writes) {
        transaction.values()[*id] = {.fault = std::make_shared<const std::string>(cause)};
      }
    }
  }
  transaction.commit();
}

void run_target(SessionCore& session, RandomStreams& streams, const std::string& target) {
  const Model& model = Module::of(session.graph()).model;
  std::vector<std::string> names;
  std::vector<Tensor> inputs;
  for (const auto& [name, path] : model.setup_feeds) {
    names.push_back(name);
    inputs.push_back(path);
  }
  try {
    const Call call(session.graph().with_signature(""), {}, names, {target}, &streams);
    session.run(call, inputs, std::span<Tensor>(), {});
  } catch (const Error& error) {
    spoil(session, target, error.what());
  }
}

}  // namespace

void set_up(SessionCore& session, RandomStreams& streams) {
  const Module& module = Module::of(session.graph());
  if (!module.model.files.is_meta_graph || module.model.variables.empty()) return;
  for (const Variable& variable : module.model.variables) {
    if (variable.value || !variable.is_unsaved || variable.initializer.empty()) continue;
    run_target(session, streams, variable.initializer);
  }
  for (const std::string& target : parts_of(module, module.model.setup_targets)) {
    run_target(session, streams, target);
  }
}

}  // namespace treadle
