#include "runtime/plan/wiring.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "graph/base/pages.h"

namespace treadle {
namespace {

// Each with its reader, in the order of Ports::inputs and of the results. Takes the identities that
// nothing needs out of `order`.
std::vector<std::pair<Edge, NodeId>> list_edges(const Function& function, Wiring::HasTrait has,
                                                std::vector<NodeId>& order) {
  struct Facts {
    std::optional<Edge> forwarded;
    bool idle = false;
    bool needed = false;
  };
  std::vector<std::pair<Edge, NodeId>> edges;
  edges.reserve(function.nodes.size() * 3 / 2);
  std::vector<Facts> facts(function.nodes.size());
  for (NodeId id = 0; id < std::ssize(function.nodes); ++id) {
    const Node& node = function.nodes[id];
    const size_t first = edges.size();
    for (const Edge input : node.inputs) {
      edges.emplace_back(input.port == 0 ? facts[input.node].forwarded.value_or(input) : input, id);
    }
    for (const NodeId control : node.controls) {
      if (!facts[control].idle) edges.emplace_back(Edge{control, Wiring::kControl}, id);
    }
    auto& [forwarded, idle, needed] = facts[id];
    const bool is_identity = node.op == "Identity" && node.inputs.size() == 1;
    if (is_identity && edges.size() == first + 1) forwarded = edges.back().first;
    idle = id < function.num_arguments ||
           (edges.size() == first && (has(id, kIsConstant) || node.op == "NoOp")) ||
           (forwarded && facts[forwarded->node].idle);
    needed = !forwarded;
  }
  for (const Edge result : function.results) edges.emplace_back(result, Wiring::kReturn);

  for (const auto& [edge, reader] : edges) facts[edge.node].needed = true;
  for (const NodeId target : function.targets) facts[target].needed = true;
  const auto is_unneeded = [&](NodeId id) { return id != Wiring::kReturn && !facts[id].needed; };
  std::erase_if(edges, [&](const auto& edge) { return is_unneeded(edge.second); });
  std::erase_if(order, is_unneeded);
  return edges;
}

// The arguments and the edges that are read, in order. Nearly all are a node's first output, and
// so need no sorting.
std::vector<Edge> distinct_edges(const Function& function,
                                 std::span<const std::pair<Edge, NodeId>> read) {
  std::vector<bool> is_read(function.nodes.size());
  std::fill_n(is_read.begin(), function.num_arguments, true);
  std::vector<Edge> others;
  for (const auto& [edge, reader] : read) {
    if (edge.port == 0) {
      is_read[edge.node] = true;
    } else {
      others.push_back(edge);
    }
  }
  std::ranges::sort(others);
  std::vector<Edge> edges;
  edges.reserve(is_read.size() + others.size());
  for (NodeId id = 0; id < std::ssize(is_read); ++id) {
    if (is_read[id]) edges.push_back({id, 0});
  }
  const auto middle =
      edges.insert(edges.end(), others.begin(), std::unique(others.begin(), others.end()));
  std::inplace_merge(edges.begin(), middle, edges.end());
  return edges;
}

}  // namespace

Wiring::Wiring(const Function& function, std::vector<NodeId> sorted, HasTrait has)
    : order(std::move(sorted)) {
  reserve_populated(nodes, function.nodes.size());
  nodes.resize(function.nodes.size());
  const std::vector<std::pair<Edge, NodeId>> read = list_edges(function, has, order);
  const std::vector<Edge> edges = distinct_edges(function, read);
  reserve_populated(slots, edges.size());
  for (const Edge edge : edges) {
    Ports& source = nodes[edge.node];
    if (source.end_slot == 0) source.first_slot = static_cast<SlotId>(slots.size());
    slots.push_back({edge});
    source.end_slot = static_cast<SlotId>(slots.size());
  }
  for (const auto& [edge, reader] : read) {
    const Ports& source = nodes[edge.node];
    const auto slot = static_cast<SlotId>(
        std::lower_bound(edges.begin() + source.first_slot, edges.begin() + source.end_slot, edge) -
        edges.begin());
    slots[slot].readers.push_back(reader);
    (reader == kReturn ? results : nodes[reader].inputs).push_back(slot);
  }

  for (const NodeId id : order) {
    nodes[id].on_demand = has(id, kIsConstant) && nodes[id].inputs.empty();
    nodes[id].merges = has(id, kMerges);
  }
  for (const Edge result : function.results) nodes[result.node].on_demand = false;
  for (const NodeId target : function.targets) nodes[target].target = true;
  const auto is_given = [&](SlotId slot) {
    return slot < function.num_arguments || is_on_demand(slot);
  };
  for (int32_t position = 0; const NodeId id : order) {
    nodes[id].position = position++;
    if (!nodes[id].on_demand && std::ranges::all_of(nodes[id].inputs, is_given)) {
      roots.push_back(id);
    }
  }
}

}  // namespace treadle
