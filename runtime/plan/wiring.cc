#include "runtime/plan/wiring.h"

#include <algorithm>

namespace treadle {
namespace {

template <class Visit>
void for_each_edge(const Function& function, const Visit& visit) {
  for (NodeId id = 0; id < std::ssize(function.nodes); ++id) {
    for (const Edge input : function.nodes[id].inputs) visit(input, id);
    for (const NodeId control : function.nodes[id].controls) {
      if (control >= function.num_arguments) visit(Edge{control, Wiring::kControl}, id);
    }
  }
  for (const Edge result : function.results) visit(result, Wiring::kReturn);
}

}  // namespace

Wiring::Wiring(const Function& function, std::span<const NodeId> order)
    : nodes(function.nodes.size()) {
  std::vector<Edge> edges(function.num_arguments);
  for (NodeId id = 0; id < function.num_arguments; ++id) edges[id].node = id;
  for_each_edge(function, [&](Edge edge, NodeId) { edges.push_back(edge); });
  std::ranges::sort(edges);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  slots.reserve(edges.size());
  for (const Edge edge : edges) {
    Ports& source = nodes[edge.node];
    if (source.end_slot == 0) source.first_slot = static_cast<SlotId>(slots.size());
    slots.push_back({edge});
    source.end_slot = static_cast<SlotId>(slots.size());
  }
  for_each_edge(function, [&](Edge edge, NodeId reader) {
    const auto slot = static_cast<SlotId>(std::ranges::lower_bound(edges, edge) - edges.begin());
    slots[slot].readers.push_back(reader);
    (reader == kReturn ? results : nodes[reader].inputs).push_back(slot);
  });

  for (const NodeId id : order) {
    nodes[id].on_demand = function.nodes[id].op == "Const" && nodes[id].inputs.empty();
  }
  for (const Edge result : function.results) nodes[result.node].on_demand = false;
  for (const NodeId target : function.targets) nodes[target].target = true;
  const auto is_given = [&](SlotId slot) {
    return slot < function.num_arguments || is_on_demand(slot);
  };
  for (int32_t position = 0; const NodeId id : order) {
    nodes[id].position = position++;
    if (!nodes[id].on_demand && std::ranges::all_of(nodes[id].inputs, is_given))
      roots.push_back(id);
  }
}

}  // namespace treadle
