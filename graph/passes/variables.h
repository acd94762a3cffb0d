// Variables as values. A function that uses variables becomes one that takes their values as
// further arguments, and returns the new values of those that it writes. So a run changes nothing
// itself, and all that follows plans, fuses and orders the steps of an update like any others.
//
// A variable that is only read simply takes the place of its handle. For the others the handle is
// a number, and the pass threads the latest value from each access to the next.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/ir/model.h"
#include "graph/ir/op_declaration.h"

namespace treadle {

// For errors: the name of the variable that a node reads or writes first.
inline constexpr std::string_view kVariableNameAttribute = "_variable_name";

// For an access to a table: the types of its keys and values, whether it may change, and the paths
// of the model's assets.
inline constexpr std::string_view kTableTypesAttribute = "_table_types";
inline constexpr std::string_view kMutableTableAttribute = "_mutable_table";
inline constexpr std::string_view kAssetsAttribute = "_assets";

// A write that only adds to some rows, or subtracts from them, and that is left to the commit.
struct DeferredUpdate {
  std::string node;  // for errors
  bool subtracts;
};

// A variable that the function needs, and how.
struct VariableUse {
  VariableId variable;
  // If so, it may have no value, and its argument is then an empty resource.
  bool is_threaded = false;
  bool is_written = false;
  std::optional<DeferredUpdate> deferred;
};

// On a pruned function with its calls inlined. Returns a use for each argument that it has added.
// Throws Error for an access to something that is no variable.
std::vector<VariableUse> bind_variables(Function& function, const Model& model, OpLookup ops);

// Once its loops are recovered. Adds a result for each use that is written, in their order.
void thread_variables(Function& function, std::span<const VariableUse> uses, OpLookup ops);

// After that. The result of a use that it marks as deferred is then the rows, and not the new
// value. Adds a result for the indices of each, in their order.
void defer_row_updates(Function& function, std::span<VariableUse> uses, const Model& model);

// What the first two passes tell each other. An access lists the arguments, counted among the uses,
// that its handles stand for. A late read is one that the pass puts in where an op takes a
// reference for its value, as Neg(variable) does. It happens when that op runs.
inline constexpr std::string_view kUsesAttribute = "_uses";
inline constexpr std::string_view kLateAttribute = "_late";

}  // namespace treadle
