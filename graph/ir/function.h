// The graph's IR. A loaded graph, a function of its library, the part that some fetches need and
// the body of a loop are all a Function.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/base/small_vector.h"
#include "graph/ir/attribute.h"
#include "graph/ir/name.h"

namespace treadle {

using NodeId = int32_t;  // an index into Function::nodes

// One output of a node.
struct Edge {
  NodeId node = 0;
  int32_t port = 0;

  friend auto operator<=>(const Edge&, const Edge&) = default;
};

using Edges = SmallVector<Edge>;
using NodeIds = SmallVector<NodeId>;

struct Loop;

struct Node {
  Name name;
  Name op;
  Edges inputs;
  NodeIds controls;  // nodes that must finish first
  AttributeMap attributes;
  std::shared_ptr<const Loop> loop;  // of a kLoopOp node
};

// Ops that no GraphDef holds.
inline constexpr std::string_view kArgumentOp = "_Argument";
inline constexpr std::string_view kLoopOp = "_Loop";
inline constexpr std::string_view kBranchOp = "_Branch";  // a Switch on the truth of any tensor

// How deep calls may nest, and loops too. Only passes over this nesting recurse.
inline constexpr int kMaxNesting = 64;

struct Function {
  std::vector<Node> nodes;  // the first `num_arguments` are kArgumentOp nodes
  int num_arguments = 0;
  Edges results;
  NodeIds targets;  // nodes that run although no result needs them
};

// A loop node's inputs are the first values of its variables, then its invariants. Both functions
// take all of these. The body returns the variables' next values, and the node their last ones.
struct Loop {
  Function condition;
  Function body;
};

// Appends `node`.
NodeId add_node(Function& function, Node node);

// The op as the graph's author wrote it. One that a pass puts in its place is called "_Op/variant".
std::string_view written_op(const Node& node);

// "node 'dense/MatMul' (MatMul)"
std::string describe(const Node& node);

// Throws Error: "node 'dense/MatMul' (MatMul): CAUSE".
[[noreturn]] void fail_at(const Node& node, std::string_view cause);

}  // namespace treadle
