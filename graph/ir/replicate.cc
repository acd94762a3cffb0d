#include "treadle/replicate.h"

#include <algorithm>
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
      // The copies share their variables.
      if (makes_variable(node)) {
        node.attributes =
            with_attribute(node.attributes, "shared_name", std::string(variable_name(node)));
      }
      node.name = prefix + node.name.string();
      for (Edge& input : node.inputs) input.node += base;
      for (NodeId& control : node.controls) control += base;
      // Frames of one name would be one loop.
      if (const auto* frame = node.attributes.find_as<std::string>("frame_name")) {
        node.attributes = with_attribute(node.attributes, "frame_name", prefix + *frame);
      }
      all.nodes.push_back(std::move(node));
    }
  }
  Model model = module.model;
  model.signatures.clear();
  const auto of_first_copy = [](std::string& name) { name.insert(0, name.empty() ? "" : "0/"); };
  for (Variable& variable : model.variables) of_first_copy(variable.initializer);
  std::ranges::for_each(model.setup_targets, of_first_copy);
  for (auto& [name, path] : model.setup_feeds) of_first_copy(name);
  NameIndex ids(all.nodes);
  return Module::make_graph(std::move(all), std::move(ids), module.library, std::move(model),
                            module.weights);
}

}  // namespace treadle
