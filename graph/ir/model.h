// What a model has besides its nodes: variables, signatures, and how it is set up.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/ir/function.h"
#include "treadle/graph.h"

namespace treadle {

using VariableId = int32_t;  // an index into Model::variables

// A box of elements within a larger tensor.
struct Box {
  std::vector<int64_t> start;
  Shape shape;

  friend bool operator==(const Box&, const Box&) = default;
};

// Where a checkpoint keeps a variable: under a key, or in a partition of the tensor of that key.
struct CheckpointKey {
  std::string name;
  std::optional<Box> part;
  Shape whole;  // if there is a part

  friend bool operator==(const CheckpointKey&, const CheckpointKey&) = default;
};

// What makes a variable a lookup table, whose value is as graph/base/lookup_table.h has it.
struct TableInfo {
  DType keys;
  DType values;
  bool is_mutable;
  std::string values_key;  // in a checkpoint, where the variable's own key names the keys
};

struct Variable : VariableInfo {
  CheckpointKey key;
  bool is_saved = false;    // the model's own checkpoints have it
  bool is_unsaved = false;  // and its author means them not to. If neither, the model does not say.
  std::optional<Tensor> value;  // as loaded. It counts as weights of the graph.
  std::string initializer;      // the node that gives it a first value, if any
  std::optional<TableInfo> table;
};

// A tensor of a checkpoint as it is stored, whatever its type.
struct StoredTensor {
  std::string entry;  // of the index
  std::string bytes;
};

struct Model {
  // Nothing if the node makes no variable, or one that is not known.
  std::optional<VariableId> variable_of(const Node& node) const;

  // Adds the variables that the nodes make. Those that TensorFlow would share are one.
  void add_variables(const Function& function);

  std::vector<Variable> variables;
  std::map<std::string, VariableId, std::less<>> variable_ids;  // one may have several names
  std::vector<SignatureInfo> signatures;                        // in order of their keys

  // A new session runs the initializers of the unsaved variables, and then these.
  // Not so for a bare GraphDef, whose user runs what should be run.
  std::vector<std::string> setup_targets;
  std::vector<std::pair<std::string, Tensor>> setup_feeds;  // the paths of assets

  // What the model's saver restores besides the variables, such as TensorFlow 2's graph of objects.
  // It would refuse a checkpoint that lacks any.
  std::map<std::string, StoredTensor> other_tensors;
  ModelFiles files;
};

// Whether the node is a VarHandleOp or makes a table, or gives a reference to a variable as
// TensorFlow 1 did.
bool makes_variable(const Node& node);

bool makes_table(const Node& node);

// What a node that makes a variable calls it.
std::string_view variable_name(const Node& node);

}  // namespace treadle
