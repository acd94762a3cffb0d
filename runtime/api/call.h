#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/api/variable_store.h"
#include "runtime/plan/stage.h"
#include "treadle/inspect.h"
#include "treadle/tensor.h"

namespace treadle {

// Some fetches and feeds of a graph, compiled. Immutable.
struct Call {
  // Throws Error, listing every obstacle, if they cannot run. Seeded random nodes draw from
  // `streams`, or from new ones if that is null.
  Call(const Graph& graph, std::vector<std::string> fetch_names,
       std::vector<std::string> feed_names, std::vector<std::string> target_names = {},
       RandomStreams* streams = nullptr);

  // `input` as the argument for that feed, which borrows it. Throws Error unless its type and shape
  // are what the graph declares.
  Argument argument_for(size_t feed, const Tensor& input) const;

  // Arguments without contents, of the types and shapes that the graph declares, with a batch of 1
  // if that is open. Nothing if a type or another size is not known.
  std::optional<std::vector<Argument>> declared_arguments() const;

  // Sets the arguments that follow the feeds, which borrow `values`. Throws Error for a variable
  // that must have a value and has none.
  void pass_variables(const Module& module, const VariableStore::Values& values,
                      std::span<Argument> arguments) const;

  // One for each deferred use, still without its rows and indices.
  std::vector<RowUpdate> row_updates() const;

  size_t num_arguments() const { return feeds.size() + variables.size(); }

  const SignatureInfo* signature;
  std::vector<std::string> fetches;
  std::vector<TensorInfo> feeds;
  std::vector<std::string> targets;
  std::vector<VariableUse> variables;
  std::vector<VariableId> written;  // the results after the fetches, before any row indices
  StageRef stage;
};

}  // namespace treadle
