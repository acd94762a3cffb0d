// Questions about a graph that need no run. All are thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/dtype.h"
#include "treadle/export.h"
#include "treadle/graph.h"
#include "treadle/shape.h"

namespace treadle {

// A tensor, as far as the graph declares it.
struct TensorInfo {
  std::string name;
  std::optional<DType> dtype;
  PartialShape shape;
  bool has_default = false;  // an input that need not be fed
};

// Something that keeps a graph from running.
// A fault of the whole graph, such as a cycle, has only a cause.
struct Obstacle {
  std::string node;
  std::string op;
  std::string cause;  // with the remedy, where there is one
};

// The part of a graph that some fetches need.
struct Inspection {
  std::vector<TensorInfo> inputs;            // the feeds, then the placeholders that they leave
  std::vector<TensorInfo> outputs;           // with the sizes that follow from those of the inputs
  std::vector<std::string> nodes;            // those of Graph::nodes() that are needed
  std::map<std::string, int64_t> op_counts;  // with the ops of called functions
  int64_t weight_bytes = 0;
  std::vector<Obstacle> obstacles;  // all of them; none if it runs, given inputs that fit
};

// With no fetches and no targets, the graph's outputs are inspected. Throws Error for an unknown
// name.
TREADLE_API Inspection inspect(const Graph& graph, const std::vector<std::string>& fetches = {},
                               const std::vector<std::string>& feeds = {},
                               const std::vector<std::string>& targets = {});

// The keys of the outputs of its signature. Throws Error if it has several and none is chosen.
// Without any, the tensors of the nodes that no other node uses, as "node", "node:1" and so on.
// Auxiliary ones, such as the statistics of a batch norm, are left out. A node whose attribute
// `_is_output` is true gives its first tensor, used or not. Throws Error if there are over a
// million.
TREADLE_API std::vector<std::string> outputs_of(const Graph& graph);

// What a feed of that name must be. Throws Error for an unknown name.
TREADLE_API TensorInfo describe_tensor(const Graph& graph, std::string_view name);

// What a fetch of that name is, where a signature has an input and an output of one key.
TREADLE_API TensorInfo describe_fetch(const Graph& graph, std::string_view name);

struct OpInfo {
  std::string name;
  std::string signature;  // such as "T, T -> T"
  std::vector<std::string> devices;
};

// Every op that Treadle runs, by name.
TREADLE_API std::vector<OpInfo> supported_ops();

}  // namespace treadle
