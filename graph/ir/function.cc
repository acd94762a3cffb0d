#include "graph/ir/function.h"

#include "graph/base/fail.h"

namespace treadle {

NodeId add_node(Function& function, Node node) {
  function.nodes.push_back(std::move(node));
  return static_cast<NodeId>(function.nodes.size() - 1);
}

std::string describe(const Node& node) {
  return fmt::format("node '{}' ({})", node.name, node.loop ? "While" : node.op);
}

void fail_at(const Node& node, std::string_view cause) { fail("{}: {}", describe(node), cause); }

}  // namespace treadle
