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
       (node->op == "Identity" || node->op == "Reshape") && !node->inputs.empty();
       node = &function.nodes[edge.node]) {
    edge = node->inputs[0];
  }
  return edge;
}

std::optional<std::string_view> string_at(const Function& function, Edge edge, int64_t index) {
  const auto* literal =
      function.nodes[origin_of(function, edge).node].attributes.find_as<Literal>("value");
  if (literal == nullptr || literal->values().dtype() != DType::kString ||
      index >= literal->shape().elements()) {
    return std::nullopt;
  }
  return literal->values()
      .values<std::string_view>()[std::min(index, literal->values().elements() - 1)];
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

std::set<std::string> read_saver(const Function& restore, Model& model) {
  std::set<std::string> keys;
  for (const Node& node : restore.nodes) {
    if (node.op.starts_with("LookupTableImport") && node.inputs.size() == 3) {
      read_table_import(restore, node, model);
    }
    if (node.op == "RestoreV2" && node.inputs.size() > 1) {
      const auto* names =
          restore.nodes[origin_of(restore, node.inputs[1]).node].attributes.find_as<Literal>(
              "value");
      if (names == nullptr || names->values().dtype() != DType::kString) continue;
      for (const std::string_view name : names->values().values<std::string_view>()) {
        keys.emplace(name);
      }
    }
    if (!is_assignment(node)) continue;
    const auto id = model.variable_of(restore.nodes[origin_of(restore, node.inputs[0]).node]);
    const Edge value = origin_of(restore, node.inputs[1]);
    const Node& source = restore.nodes[value.node];
    if (!id || model.variables[*id].table) continue;
    model.variables[*id].is_saved = true;  // so that no initializer stands in, whatever its key is
    if (source.inputs.size() < 2 || !source.op.starts_with("Restore")) continue;
    const auto name = string_at(restore, source.inputs[1], value.port);
    const auto slice =
        source.inputs.size() > 2 ? string_at(restore, source.inputs[2], value.port) : "";
    if (!name || !slice) continue;
    model.variables[*id].key = key_for(*name, *slice);
  }
  return keys;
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

// The variables of one key are the shards of a ShardedVariable, which follow one another along its
// first axis.
void join_shards(const std::map<int64_t, VariableId>& shards, Model& model) {
  int64_t rows = 0;
  for (const auto& [object, id] : shards) {
    Variable& shard = model.variables[id];
    const Shape shape = shard.shape.exact().value_or(Shape());
    if (shape.rank() == 0 || rows > Shape::kMaxElements) {
      fail("'{}' shares its key with another variable", shard.name);
    }
    shard.key.whole = shape;
    shard.key.part = {std::vector<int64_t>(shape.rank()), shape};
    shard.key.part->start[0] = std::exchange(rows, rows + shape[0]);
  }
  for (const auto& [object, id] : shards) model.variables[id].key.whole.set(0, rows);
}

// Returns the variables that it has found keys for.
std::vector<VariableId> read_objects(const Function& main, const MetaGraph& meta,
                                     std::string_view object_graph, Model& model) {
  const std::vector<std::string_view> keys = object_keys(object_graph);
  std::map<std::string_view, std::map<int64_t, VariableId>> by_key;  // and then by object
  for (const Node& node : main.nodes) {
    const auto* callee = node.attributes.find_as<FunctionName>("f");
    const auto captures =
        callee != nullptr ? meta.captures.find(callee->name) : meta.captures.end();
    if (captures == meta.captures.end() || captures->second.size() > node.inputs.size()) continue;
    auto input = node.inputs.end() - std::ssize(captures->second);
    for (const int64_t object : captures->second) {
      const auto id = model.variable_of(main.nodes[input++->node]);
      if (id && !model.variables[*id].is_saved && !model.variables[*id].table && object >= 0 &&
          object < std::ssize(keys) && !keys[object].empty()) {
        by_key[keys[object]][object] = *id;
      }
    }
  }
  std::vector<VariableId> found;
  for (const auto& [key, objects] : by_key) {
    for (const auto& [object, id] : objects) {
      model.variables[id].key = {std::string(key)};
      model.variables[id].is_saved = true;
      found.push_back(id);
    }
    if (objects.size() > 1) join_shards(objects, model);
  }
  return found;
}

// Keras 3 exports a variable twice: once for its signatures, and once, under a name such as
// "Variable_3", for its saver. The two become one, with the name that `preferred` has.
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

// Finds the initializers, and the variables that need not keep their declared shapes.
void read_assignments(const Function& main, const Function& restore, Model& model) {
  std::set<std::string_view> restoring;
  for (const Node& node : restore.nodes) restoring.insert(node.name);
  for (const Node& node : main.nodes) {
    if (!is_assignment(node)) continue;
    const Node& maker = main.nodes[node.inputs[0].node];
    const std::optional<VariableId> id = model.variable_of(maker);
    if (!id) continue;
    if (node.name == maker.name.string() + "/Assign") model.variables[*id].initializer = node.name;
    const bool* validates = node.attributes.find_as<bool>("validate_shape");
    if (node.op == "Assign" && validates != nullptr && !*validates &&
        !restoring.contains(node.name)) {
      model.variables[*id].shape = {};
    }
  }
}

}  // namespace

std::set<std::string> find_checkpoint_keys(const Function& main, const Library& library,
                                           const MetaGraph& meta, std::string_view object_graph,
                                           OpLookup ops, Model& model) {
  Function restore;
  const auto restore_op = std::ranges::find(main.nodes, meta.restore_op, &Node::name);
  if (restore_op != main.nodes.end()) {
    const Boundary boundary{.targets = {static_cast<NodeId>(restore_op - main.nodes.begin())}};
    restore = inline_functions(prune(main, boundary), library, ops, [](const Node&) {});
  }
  std::set<std::string> keys = read_saver(restore, model);
  merge_twins(read_objects(main, meta, object_graph, model), model);
  read_assignments(main, restore, model);

  for (const Node& node : main.nodes) {
    const std::optional<VariableId> id = model.variable_of(node);
    if (!id || model.variables[*id].is_saved) continue;
    Variable& variable = model.variables[*id];
    variable.is_unsaved = !keys.empty() || variable.table.has_value();
    if (const auto listed = meta.variables.find(node.name); listed != meta.variables.end()) {
      const auto& [is_local, whole, slice] = listed->second;
      variable.is_unsaved |= is_local;
      if (!whole.empty()) variable.key = key_for(whole, slice);
    }
    // A saver may restore one variable from another's name, as from its moving average.
    while (keys.contains(variable.key.name)) variable.key.name += "/unsaved";
  }
  return keys;
}

}  // namespace treadle
