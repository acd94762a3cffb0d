#include "graph/ir/model.h"

#include "graph/base/lookup_table.h"

namespace treadle {
namespace {

// A table of other types is left a variable without a value, which the ops on it refuse.
void describe_table(const Node& node, Variable& variable) {
  const auto* keys = node.attributes.find_as<DType>("key_dtype");
  const auto* values = node.attributes.find_as<DType>("value_dtype");
  if (keys == nullptr || values == nullptr || is_object(*values) ||
      (!is_integer(*keys) && *keys != DType::kString)) {
    return;
  }
  const bool is_mutable = node.op.starts_with("Mutable");
  // These are TensorFlow 1's keys, which stand unless a saver has others.
  variable.table = {*keys, *values, is_mutable, variable.name + "-values"};
  variable.key.name = variable.name + "-keys";
  variable.dtype = DType::kInt64;
  variable.shape.sizes = {-1};
  if (is_mutable) variable.value = make_lookup_table({}, {});
}

}  // namespace

bool makes_table(const Node& node) {
  return node.op == "HashTable" || node.op == "HashTableV2" || node.op == "MutableHashTable" ||
         node.op == "MutableHashTableV2";
}

bool makes_variable(const Node& node) {
  return node.op == "VarHandleOp" || node.op == "VariableV2" || node.op == "Variable" ||
         makes_table(node);
}

std::string_view variable_name(const Node& node) {
  constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";  // TensorFlow's
  const auto* shared = node.attributes.find_as<std::string>("shared_name");
  if (shared == nullptr || shared->empty() || *shared == kAnonymous) return node.name;
  return *shared;
}

std::optional<VariableId> Model::variable_of(const Node& node) const {
  if (!makes_variable(node)) return std::nullopt;
  const auto found = variable_ids.find(variable_name(node));
  return found != variable_ids.end() ? std::optional(found->second) : std::nullopt;
}

void Model::add_variables(const Function& function) {
  for (const Node& node : function.nodes) {
    if (!makes_variable(node)) continue;
    const std::string name(variable_name(node));
    if (!variable_ids.try_emplace(name, std::ssize(variables)).second) continue;
    Variable& variable = variables.emplace_back();
    variable.name = variable.key.name = name;
    if (const auto* dtype = node.attributes.find_as<DType>("dtype")) variable.dtype = *dtype;
    // The first kind of node wrote an unknown shape as a scalar's.
    const auto* shape = node.attributes.find_as<PartialShape>("shape");
    if (shape != nullptr && (node.op != "Variable" || (shape->sizes && !shape->sizes->empty()))) {
      variable.shape = *shape;
    }
    if (makes_table(node)) describe_table(node, variable);
  }
}

}  // namespace treadle
