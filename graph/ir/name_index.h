#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/ir/function.h"

namespace treadle {

// Finds nodes by name. One flat table, because the scattered entries of a std::unordered_map would
// double the time that a million nodes take to load.
class NameIndex {
 public:
  NameIndex() : NameIndex(std::span<const Node>()) {}
  // The nodes must stay where they are. Throws Error if two have one name.
  explicit NameIndex(std::span<const Node> nodes);

  std::optional<NodeId> find(std::string_view name) const;

 private:
  static constexpr NodeId kFree = -1;
  struct Slot {
    uint32_t hash = 0;
    NodeId node = kFree;
  };

  // The slot that holds `name`, or else the free one where it belongs.
  size_t locate(std::string_view name, uint32_t hash) const;

  std::span<const Node> nodes_;
  std::vector<Slot> slots_;  // a power of two of them, never all taken
};

}  // namespace treadle
