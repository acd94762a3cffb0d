#include "treadle/graph_builder.h"

#include "graph/base/fail.h"
#include "graph/ir/module.h"

namespace treadle {
namespace {

Attribute stored(const Tensor& tensor) { return Literal(tensor.clone()); }
Attribute stored(const auto& value) { return value; }

}  // namespace

std::string GraphBuilder::add(std::string name, std::string op, std::vector<std::string> inputs,
                              Attributes attributes) {
  if (name.empty()) name = fmt::format("{}_{}", op, entries_.size());
  entries_.push_back({{name, std::move(op), std::move(inputs)}, std::move(attributes)});
  return name;
}

std::string GraphBuilder::placeholder(std::string name, DType dtype) {
  return add(std::move(name), "Placeholder", {}, {{"dtype", dtype}});
}

std::string GraphBuilder::placeholder(std::string name, DType dtype, Ints sizes) {
  return add(std::move(name), "Placeholder", {},
             {{"dtype", dtype}, {"shape", PartialShape{std::move(sizes)}}});
}

std::string GraphBuilder::constant(const Tensor& value, std::string name) {
  return add(std::move(name), "Const", {}, {{"dtype", value.dtype()}, {"value", value}});
}

Graph GraphBuilder::build() const {
  std::vector<NamedNode> nodes;
  nodes.reserve(entries_.size());
  for (const auto& [node, attributes] : entries_) {
    std::vector<AttributeMap::Entry> entries;
    entries.reserve(attributes.size());
    for (const auto& [name, attribute] : attributes) {
      entries.emplace_back(name,
                           std::visit([](const auto& value) { return stored(value); }, attribute));
    }
    nodes.push_back(
        {{.name = node.name, .op = node.op, .attributes = AttributeMap(std::move(entries))},
         node.inputs});
  }
  Function main = link(std::move(nodes));
  Model model = model_of(main, {});
  NameIndex ids(main.nodes);
  return Module::make_graph(std::move(main), std::move(ids), Library(), std::move(model));
}

}  // namespace treadle
