#include "graph/reader/function_def.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>

#include "graph/ir/name_index.h"

namespace treadle {
namespace {

template <class T>
bool same(const T& a, const T& b) {
  return a == b;
}
bool same(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }
bool same(EmptyList /*a*/, EmptyList /*b*/) { return true; }
bool same(const Unusable& a, const Unusable& b) { return a.reason == b.reason; }
bool same(const FunctionName& a, const FunctionName& b) { return a.name == b.name; }

bool same(const Literal& a, const Literal& b) {
  const Tensor& x = a.values();
  const Tensor& y = b.values();
  if (a.shape() != b.shape() || x.dtype() != y.dtype() || x.bytes() != y.bytes()) return false;
  if (x.dtype() == DType::kString) {
    return std::ranges::equal(x.values<std::string_view>(), y.values<std::string_view>());
  }
  return x.bytes() == 0 || std::memcmp(x.data(), y.data(), x.bytes()) == 0;
}

template <class T>
bool same(const std::vector<T>& a, const std::vector<T>& b) {
  return std::ranges::equal(a, b, [](const T& x, const T& y) { return same(x, y); });
}

bool same(const AttributeMap& a, const AttributeMap& b) {
  if (a.entries().size() != b.entries().size()) return false;
  return std::ranges::all_of(a.entries(), [&](const AttributeMap::Entry& entry) {
    return std::visit(
        [&]<class T>(const T& value) {
          const T* other = b.find_as<T>(entry.first);
          return other != nullptr && same(value, *other);
        },
        entry.second);
  });
}

bool same(const Function& a, const Function& b) {
  if (a.nodes.size() != b.nodes.size() || a.num_arguments != b.num_arguments) return false;
  const NameIndex ids(b.nodes);
  std::vector<NodeId> in_b;  // for each node of `a`
  for (const Node& node : a.nodes) {
    const std::optional<NodeId> id = ids.find(node.name);
    if (!id || (node.op == kArgumentOp && *id != std::ssize(in_b))) return false;
    in_b.push_back(*id);
  }
  const auto same_edges = [&](const Edges& of_a, const Edges& of_b) {
    return std::ranges::equal(of_a, of_b, {},
                              [&](Edge edge) { return Edge{in_b[edge.node], edge.port}; });
  };
  const auto same_nodes = [&](const NodeIds& of_a, const NodeIds& of_b) {
    std::set<NodeId> renumbered;
    for (const NodeId id : of_a) renumbered.insert(in_b[id]);
    return renumbered == std::set(of_b.begin(), of_b.end());
  };
  for (size_t id = 0; id < a.nodes.size(); ++id) {
    const Node& x = a.nodes[id];
    const Node& y = b.nodes[in_b[id]];
    if (x.op != y.op || !same_edges(x.inputs, y.inputs) || !same_nodes(x.controls, y.controls) ||
        !same(x.attributes, y.attributes)) {
      return false;
    }
  }
  return same_edges(a.results, b.results) && same_nodes(a.targets, b.targets);
}

}  // namespace

bool same_function(const Library::mapped_type& a, const Library::mapped_type& b) {
  if (a.index() != b.index()) return false;
  return std::visit([&]<class T>(const T& entry) { return same(entry, std::get<T>(b)); }, a);
}

}  // namespace treadle
