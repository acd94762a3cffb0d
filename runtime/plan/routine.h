#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/ir/function.h"
#include "graph/ir/module.h"
#include "graph/passes/random_streams.h"
#include "graph/passes/scans.h"
#include "graph/passes/variables.h"
#include "kernels/ops/lowering/op.h"
#include "runtime/plan/op_reader.h"
#include "runtime/plan/wiring.h"
#include "treadle/inspect.h"

namespace treadle {

// A function without cycles whose nodes have had their attributes read: all the work that is done
// once for some feeds and fetches, whatever their shapes. Immutable.
struct Routine {
  // Those of a loop node.
  struct Loop {
    std::shared_ptr<const Routine> condition;
    std::shared_ptr<const Routine> body;
    std::shared_ptr<const ScanForm> scan;  // if the loop has that form
    std::shared_ptr<const Routine> cell;   // of that
  };

  struct Entry {
    bool has(OpTrait trait) const { return definition != nullptr && definition->has(trait); }

    const OpDefinition* definition = nullptr;  // null for an argument or a loop
    const Op* op = nullptr;                    // one of `ops`, which nodes that are alike share
    std::unique_ptr<const Loop> loop;
  };

  // A plan numbers the nodes of the loops that it has unrolled or scans after the routine's own.
  const Node& node(NodeId id, std::span<const Node* const> inner_nodes) const {
    const std::vector<Node>& own = function->nodes;
    return id < std::ssize(own) ? own[id] : *inner_nodes[id - own.size()];
  }

  // All nodes but the arguments. It needs only the next two members.
  std::vector<NodeId> lowering_order() const;

  std::shared_ptr<const Function> function;
  std::vector<Entry> entries = std::vector<Entry>(function->nodes.size());
  std::shared_ptr<const OpReader::Ops> ops;
  Wiring wiring{*function, lowering_order(),
                [this](NodeId id, OpTrait trait) { return entries[id].has(trait); }};
};

// The part of `graph` between these names, as its author wrote it. If it is only `to_run`, it may
// lack identities that change nothing. Throws Error for an unknown name, a tensor that is fed
// twice, or a cycle.
Function select(const Graph& graph, std::span<const std::string> fetches,
                std::span<const std::string> feeds, std::span<const std::string> targets,
                bool to_run = false);

struct Compiled {
  std::shared_ptr<const Routine> routine;
  // Its arguments after the feeds. Those that it writes are also its results after the fetches.
  std::vector<VariableUse> variables;
};

// Inlines functions, makes values of variables, recovers loops and reads attributes. Every node
// that cannot run is added to `obstacles`, and the routine may be planned only if there is none.
// Throws Error for a fault in the graph's structure. Seeded random nodes draw from `streams`, or
// from new ones if that is null.
Compiled compile(Function selected, const Module& module, std::vector<Obstacle>& obstacles,
                 RandomStreams* streams = nullptr);

bool is_placeholder(const Node& node);

}  // namespace treadle
