#include "tools/cli/inspect/dot.h"

#include <fmt/format.h>

#include <unordered_map>

#include "tools/cli/base/scanner.h"
#include "tools/cli/base/text.h"

namespace treadle::cli {
namespace {

struct Endpoint {
  std::string_view node;
  int port = 0;
  bool control = false;
};

Endpoint parse_endpoint(std::string_view name) {
  if (name.starts_with('^')) return {.node = name.substr(1), .control = true};
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return {name};
  const std::optional<int> port = parse_number<int>(name.substr(colon + 1));
  return port ? Endpoint{name.substr(0, colon), *port} : Endpoint{name};
}

struct Box {
  size_t id;  // names may hold anything, so they appear only in labels
  std::string_view colour = "white";
};

}  // namespace

std::string escape_for_dot(std::string_view text) {
  std::string result;
  for (const char symbol : printable(text)) {
    if (symbol == '"' || symbol == '\\') result += '\\';
    result += symbol;
    if (symbol == '&') result += "amp;";
  }
  return result;
}

std::string to_dot(const Graph& graph, const Inspection& inspection) {
  std::unordered_map<std::string_view, Box> boxes;
  for (const std::string& name : inspection.nodes) boxes.emplace(name, Box{boxes.size()});
  const auto paint = [&](std::string_view name, std::string_view colour) {
    if (const auto box = boxes.find(name); box != boxes.end()) box->second.colour = colour;
  };
  for (const TensorInfo& input : inspection.inputs) {
    paint(parse_endpoint(input.name).node, "lightblue");
  }
  for (const TensorInfo& output : inspection.outputs) {
    paint(parse_endpoint(output.name).node, "palegreen");
  }
  for (const Obstacle& obstacle : inspection.obstacles) paint(obstacle.node, "salmon");

  std::string text =
      "digraph {\n  node [shape=box, style=\"filled,rounded\", fontname=Helvetica];\n";
  for (const NodeInfo& node : graph.nodes()) {
    const auto to = boxes.find(node.name);
    if (to == boxes.end()) continue;
    text += fmt::format("  n{} [label=\"{}\\n{}\", fillcolor={}];\n", to->second.id,
                        escape_for_dot(node.name), escape_for_dot(node.op), to->second.colour);
    for (const std::string& input : node.inputs) {
      const Endpoint source = parse_endpoint(input);
      const auto from = boxes.find(source.node);
      if (from == boxes.end()) continue;
      text += fmt::format("  n{} -> n{}", from->second.id, to->second.id);
      if (source.control) text += " [style=dashed]";
      if (source.port != 0) text += fmt::format(" [label={}]", source.port);
      text += ";\n";
    }
  }
  return text + "}\n";
}

}  // namespace treadle::cli
