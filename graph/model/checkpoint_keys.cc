#include "graph/model/checkpoint_keys.h"

#include <treadle_graphdef.pb.h>

#include <algorithm>
#include <sstream>

#include "graph/base/fail.h"
#include "graph/base/wire.h"
#include "graph/passes/inlining.h"
#include "graph/passes/prune.h"

namespace treadle {
namespace {

bool is_assignment(const Node& node) {
  return (node.op == "Assign" || node.op == "AssignVariableOp") && node.inputs.size() == 2;
}

// The function is pruned, so this ends.
Edge origin_of(const Function& function, Edge edge) {
  for (const Node* node = &function.nodes[edge.node];
       node->op == "Identity" && node->inputs.size() == 1; node = &function.nodes[edge.node]) {
    edge = node->inputs[0];
  }
  return edge;
}

std::optional<std::string_view> string_at(const Function& function, Edge edge, int64_t index) {
  const auto* literal =
      function.nodes[origin_of(function, edge).node].attributes.find_as<Literal>("value");
  if (literal == nullptr || literal->values.dtype() != DType::kString ||
      index >= literal->shape.elements()) {
    return std::nullopt;
  }
  return literal->values
      .values<std::string_view>()[std::min(index, literal->values.elements() - 1)];
}

// `slice` is empty, or like "100 8 0,50:-": the whole shape, and each axis's start and length.
CheckpointKey key_for(std::string_view name, std::string_view slice) {
  CheckpointKey key{std::string(name)};
  if (slice.empty()) return key;
  const size_t space = slice.rfind(' ') + 1;
  std::istringstream sizes{std::string(slice.substr(0, space))};
  for (int64_t size = 0; sizes >> size;) key.whole.push_back(size);
  Box& part = key.part.emplace();
  std::istringstream extents{std::string(slice.substr(space))};
  for (const int64_t size : key.whole) {
    std::string extent;
    std::getline(extents, extent, ':');
    int64_t start = 0;
    int64_t length = size;
    char comma = 0;
    const bool is_read = extent == "-" || std::istringstream(extent) >> start >> comma >> length;
    if (!is_read || start < 0 || length < 0 || start > size - length) {
      fail("its saver has the malformed partition '{}' of '{}'; export it again", slice, name);
    }
    part.start.push_back(start);
    part.shape.push_back(length);
  }
  if (part.shape == key.whole) key = {key.name};
  return key;
}

void read_table_import(const Function& restore, const Node& import, Model& model) {
  const auto key_of = [&](int input) -> std::optional<std::string_view> {
    const Edge value = origin_of(restore, import.inputs[input]);
    const Node& source = restore.nodes[value.node];
    if (source.inputs.size() < 2 || !source.op.starts_with("Restore")) return std::nullopt;
    return string_at(restore, source.inputs[1], value.port);
  };
  const auto id = model.variable_of(restore.nodes[origin_of(restore, import.inputs[0]).node]);
  const auto keys = key_of(1);
  const auto values = key_of(2);
  if (!id || !keys || !values) return;
  Variable& variable = model.variables[*id];
  if (!variable.table) return;
  variable.key = {std::string(*keys)};
  variable.table->values_key = *values;
  variable.is_saved = true;
}

void read_saver(const Function& restore, Model& model) {
  for (const Node& node : restore.nodes) {
    if (node.op.starts_with("LookupTableImport") && node.inputs.size() == 3) {
      read_table_import(restore, node, model);
    }
    if (!is_assignment(node)) continue;
    const auto id = model.variable_of(restore.nodes[origin_of(restore, node.inputs[0]).node]);
    const Edge value = origin_of(restore, node.inputs[1]);
    const Node& source = restore.nodes[value.node];
    if (!id || model.variables[*id].table || source.inputs.size() < 2 ||
        !source.op.starts_with("Restore"))
      continue;
    const auto name = string_at(restore, source.inputs[1], value.port);
    const auto slice =
        source.inputs.size() > 2 ? string_at(restore, source.inputs[2], value.port) : "";
    if (!name || !slice) continue;
    model.variables[*id].key = key_for(*name, *slice);
    model.variables[*id].is_saved = true;
  }
}

// For each saved object, the key of its value if it is a variable.
std::vector<std::string_view> object_keys(std::string_view object_graph) {
  using graphdef::TrackableObjectGraph;
  using Saved = TrackableObjectGraph::Tensor;
  std::vector<std::string_view> keys;
  wire::for_each_bytes(
      object_graph, TrackableObjectGraph::kNodesFieldNumber, [&](std::string_view object) {
        std::string_view& key = keys.emplace_back();
        wire::for_each_bytes(
            object, TrackableObjectGraph::Object::kAttributesFieldNumber,
            [&](std::string_view saved) {
              if (wire::bytes_of(saved, Saved::kNameFieldNumber) != "VARIABLE_VALUE") return;
              key = wire::bytes_of(saved, Saved::kCheckpointKeyFieldNumber);
            });
      });
  return keys;
}

// Returns the variables that it has found keys for.
std::vector<VariableId> read_objects(const Function& main, const MetaGraph& meta, Model& model) {
  const std::vector<std::string_view> keys = object_keys(model.object_graph);
  std::vector<VariableId> found;
  for (const Node& node : main.nodes) {
    const auto* callee = node.attributes.find_as<FunctionName>("f");
    const auto captures =
        callee != nullptr ? meta.captures.find(callee->name) : meta.captures.end();
    if (captures == meta.captures.end() || captures->second.size() > node.inputs.size()) continue;
    auto input = node.inputs.end() - std::ssize(captures->second);
    for (const int64_t object : captures->second) {
      const auto id = model.variable_of(main.nodes[input++->node]);
      if (!id || model.variables[*id].is_saved || model.variables[*id].table || object < 0 ||
          object >= std::ssize(keys) || keys[object].empty()) {
        continue;
      }
      model.variables[*id].key = {std::string(keys[object])};
      model.variables[*id].is_saved = true;
      found.push_back(*id);
    }
  }
  return found;
}

// Those of `preferred` give their names to the others of their key.
void merge_twins(std::span<const VariableId> preferred, Model& model) {
  std::map<std::string, VariableId> owners;
  for (const VariableId id : preferred) owners.emplace(model.variables[id].key.name, id);
  const auto owner_of = [&](VariableId id) {
    const Variable& variable = model.variables[id];
    const auto owner = owners.find(variable.key.name);
    return owner != owners.end() && variable.is_saved && !variable.key.part ? owner->second : id;
  };
  std::vector<VariableId> new_ids(model.variables.size());
  std::vector<Variable> kept;
  for (VariableId id = 0; id < std::ssize(new_ids); ++id) {
    new_ids[id] = static_cast<VariableId>(kept.size());
    if (owner_of(id) == id) kept.push_back(model.variables[id]);
  }
  for (auto& [name, id] : model.variable_ids) id = new_ids[owner_of(id)];
  model.variables = std::move(kept);
}

}  // namespace

void find_checkpoint_keys(const Function& main, const Library& library, const MetaGraph& meta,
                          OpLookup ops, Model& model) {
  const auto restore_op = std::ranges::find(main.nodes, meta.restore_op, &Node::name);
  if (restore_op != main.nodes.end()) {
    const Boundary boundary{.targets = {static_cast<NodeId>(restore_op - main.nodes.begin())}};
    read_saver(inline_functions(prune(main, boundary), library, ops, [](const Node&) {}), model);
  }
  merge_twins(read_objects(main, meta, model), model);

  for (const Node& node : main.nodes) {
    if (!is_assignment(node)) continue;
    const Node& maker = main.nodes[node.inputs[0].node];
    const auto id = model.variable_of(maker);
    if (id && node.name == maker.name + "/Assign") model.variables[*id].initializer = node.name;
  }
}

}  // namespace treadle
