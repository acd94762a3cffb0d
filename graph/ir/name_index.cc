#include "graph/ir/name_index.h"

#include <bit>
#include <functional>

#include "graph/base/fail.h"

namespace treadle {
namespace {

uint32_t hash_of(std::string_view name) {
  return static_cast<uint32_t>(std::hash<std::string_view>()(name));
}

}  // namespace

NameIndex::NameIndex(std::span<const Node> nodes)
    : nodes_(nodes), slots_(std::bit_ceil(2 * nodes.size())) {
  // Hashing first lets the cache misses of the second loop overlap.
  std::vector<uint32_t> hashes;
  hashes.reserve(nodes.size());
  for (const Node& node : nodes) hashes.push_back(hash_of(node.name));
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    Slot& slot = slots_[locate(nodes[id].name, hashes[id])];
    if (slot.node != kFree) fail("two nodes are named '{}'", nodes[id].name);
    slot = {hashes[id], id};
  }
}

std::optional<NodeId> NameIndex::find(std::string_view name) const {
  const NodeId node = slots_[locate(name, hash_of(name))].node;
  return node == kFree ? std::nullopt : std::optional(node);
}

size_t NameIndex::locate(std::string_view name, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t place = hash & mask;; place = (place + 1) & mask) {
    const Slot& slot = slots_[place];
    if (slot.node == kFree || (slot.hash == hash && nodes_[slot.node].name == name)) return place;
  }
}

}  // namespace treadle
