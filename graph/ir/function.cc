#include "graph/ir/function.h"

#include "graph/base/fail.h"

namespace treadle {

NodeId add_node(Function& function, Node node) {
  function.nodes.push_back(std::move(node));
  return static_cast<NodeId>(function.nodes.size() - 1);
}

std::string_view written_op(const Node& node) {
  if (node.loop) return "While";
  const std::string_view op = node.op;
  const size_t slash = op.find('/');
  return op.starts_with('_') && slash != op.npos ? op.substr(1, slash - 1) : op;
}

std::string describe(const Node& node) {
  return fmt::format("node '{}' ({})", node.name, written_op(node));
}

void fail_at(const Node& node, std::string_view cause) { fail("{}: {}", describe(node), cause); }

}  // namespace treadle
