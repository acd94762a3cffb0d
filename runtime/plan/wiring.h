#pragma once

#include <cstdint>
#include <vector>

#include "graph/base/function_ref.h"
#include "graph/ir/function.h"
#include "graph/ir/op_declaration.h"

namespace treadle {

using SlotId = int32_t;

// A function's edges, indexed both ways, so that a stage can be planned without a look at the nodes
// of other stages. Each output that is read has a *slot*, and so has the end of each node that a
// control edge waits for. Slot i is argument i.
//
// Inlining leaves many edges that only cost a place in the table. So a node reads past an Identity,
// and does not wait for a node that has nothing to do and is never dead. An Identity that is then
// left unused is never lowered.
struct Wiring {
  static constexpr int32_t kControl = -1;  // the port of a node's end
  static constexpr NodeId kReturn = -1;    // the reader of a result

  struct Slot {
    Edge edge;
    NodeIds readers;  // once per edge
  };

  struct Ports {
    SmallVector<SlotId> inputs;  // the tensors, then the control edges
    SlotId first_slot = 0;       // its own
    SlotId end_slot = 0;
    int32_t position = 0;  // in `order`
    bool target = false;
    bool merges = false;     // it runs unless all its tensors are dead
    bool on_demand = false;  // a constant, which each stage that reads it lowers for itself
  };

  using HasTrait = FunctionRef<bool(NodeId, OpTrait)>;
  // `sorted` has all nodes but the arguments.
  Wiring(const Function& function, std::vector<NodeId> sorted, HasTrait has);

  bool is_on_demand(SlotId slot) const { return nodes[slots[slot].edge.node].on_demand; }

  std::vector<NodeId> order;  // of lowering
  std::vector<Slot> slots;
  std::vector<Ports> nodes;
  SmallVector<SlotId> results;
  std::vector<NodeId> roots;  // the nodes that wait for no other
};

}  // namespace treadle
