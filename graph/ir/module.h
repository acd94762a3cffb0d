// What a Graph is a handle to.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/ir/function.h"
#include "graph/ir/model.h"
#include "graph/ir/name_index.h"
#include "graph/ir/weight_cache.h"
#include "treadle/graph.h"

namespace treadle {

// A node whose inputs are still names: "node", "node:port" or "^node".
struct NamedNode : Node {
  std::vector<std::string> input_names;
};

// The annotations that the reader keeps, both bools. Freezing marks outputs with the first. With
// the second, TensorFlow inlines the functions of an If or a While.
inline constexpr std::string_view kIsOutputAttribute = "_is_output";
inline constexpr std::string_view kInlinedAttribute = "_lower_using_switch_merge";

inline bool is_marked(const Node& node, std::string_view attribute) {
  const bool* mark = node.attributes.find_as<bool>(attribute);
  return mark != nullptr && *mark;
}

// A broken function is an error only where it is called.
using Library = std::map<std::string, std::variant<Function, Unusable>, std::less<>>;

// Gives `node` the edge that `name` stands for. Throws Error if it names no node.
void add_input(Node& node, std::string_view name, const NameIndex& ids);

// Turns names into edges. Throws Error if two nodes have one name, or an input names no node.
Function link(std::vector<NamedNode> nodes);

// What Module::find takes for this output: without ":0", unless the node's name ends like a port.
std::string tensor_name(const Node& node, int32_t port = 0);

// With its variables, and nothing else known of it.
Model model_of(const Function& main, const Library& library);

// The tensor that a name stands for: the one of that key in the graph's signature, or else its own.
std::string_view feed_tensor(const Graph& graph, std::string_view name);
std::string_view fetch_tensor(const Graph& graph, std::string_view name);

// Their keys, for an error.
std::string list_signatures(const Graph& graph);

struct Module {
  Module(Function nodes, NameIndex ids, Library functions, Model model,
         std::shared_ptr<WeightCache> cache);

  // `ids` is of `nodes`. Graphs that share constants must share their cache too.
  static Graph make_graph(Function nodes, NameIndex ids, Library functions, Model model,
                          std::shared_ptr<WeightCache> cache = std::make_shared<WeightCache>());
  static const Module& of(const Graph& graph) { return *graph.module_; }

  // The tensor called "node" or "node:port". Throws Error, with the nearest name, if the node is
  // unknown. Whether the op has that port is not judged here.
  Edge find(std::string_view name) const;

  const Function main;  // in the file's order, with no arguments and no results
  const Library library;
  const Model model;
  const std::shared_ptr<WeightCache> weights;

 private:
  NameIndex ids_;
};

}  // namespace treadle
