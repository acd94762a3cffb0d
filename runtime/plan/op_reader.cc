#include "runtime/plan/op_reader.h"

#include <cstdint>

#include "graph/base/fail.h"
#include "kernels/ops/table.h"

namespace treadle {

OpReader::Result OpReader::read(const Node& node) {
  // Nodes whose attributes were written alike share them.
  const auto* entries = &node.attributes.entries();
  const size_t hash = reinterpret_cast<uintptr_t>(entries) / alignof(std::max_align_t) +
                      7 * node.op.size() + (node.op.empty() ? 0 : node.op.front());
  Recent& recent = recent_[hash % recent_.size()];
  if (&recent.attributes.entries() == entries && recent.num_inputs == node.inputs.size() &&
      recent.op == node.op) {
    return recent.result;
  }

  const OpDefinition* definition = op_table().find(node.op);
  if (definition == nullptr) return {};
  definition->signature.check_count(node.attributes, static_cast<int>(node.inputs.size()));
  Attributes attributes(node.attributes);
  const Op* op = ops_->emplace_back(definition->make(attributes)).get();
  for (const std::string_view name : attributes.unread()) {
    if (!name.starts_with('_') && !definition->signature.mentions(name)) {
      fail("attribute '{}' is unknown, and ignoring it could give a wrong result", name);
    }
  }
  recent = {node.op, node.attributes, node.inputs.size(), {definition, op}};
  return recent.result;
}

}  // namespace treadle
