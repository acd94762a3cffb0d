#include "treadle/replicate.h"

#include <limits>

#include "graph/base/fail.h"
#include "graph/ir/module.h"

namespace treadle {

Graph replicate(const Graph& graph, int copies) {
  const Module& module = Module::of(graph);
  if (copies < 1 || copies * std::ssize(module.main.nodes) > std::numeric_limits<NodeId>::max()) {
    fail("cannot make {} copies of a graph of {} nodes", copies, module.main.nodes.size());
  }
  Function all;
  for (int copy = 0; copy < copies; ++copy) {
    const std::string prefix = fmt::format("{}/", copy);
    const auto base = static_cast<NodeId>(all.nodes.size());
    for (Node node : module.main.nodes) {
      node.name.insert(0, prefix);
      for (Edge& input : node.inputs) input.node += base;
      for (NodeId& control : node.controls) control += base;
      // Frames of one name would be one loop.
      if (const auto* frame = node.attributes.find_as<std::string>("frame_name")) {
        node.attributes = AttributeMap({{"frame_name", prefix + *frame}});
      }
      all.nodes.push_back(std::move(node));
    }
  }
  return Module::make_graph(std::move(all), module.library, module.weights);
}

}  // namespace treadle
