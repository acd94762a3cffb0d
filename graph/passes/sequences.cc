#include "graph/passes/sequences.h"

#include <algorithm>
#include <optional>

namespace treadle {
namespace {

// The nodes that read an argument, through any identities.
std::vector<NodeId> readers_of(const Function& function, NodeId argument) {
  std::vector<NodeId> readers;
  std::vector<bool> holds_it(function.nodes.size());
  holds_it[argument] = true;
  const auto is_it = [&](Edge edge) { return holds_it[edge.node]; };
  for (NodeId id = function.num_arguments; id < std::ssize(function.nodes); ++id) {
    if (std::ranges::none_of(function.nodes[id].inputs, is_it)) continue;
    holds_it[id] = function.nodes[id].op == "Identity";
    readers.push_back(id);
  }
  if (std::ranges::any_of(function.results, is_it)) readers.push_back(argument);
  return readers;
}

std::optional<DType> item_type(const Node& node) {
  const auto* dtype = node.attributes.find_as<DType>("element_dtype");
  return dtype != nullptr ? std::optional(*dtype) : std::nullopt;
}

// Appends an argument, which moves all the other nodes up by one.
NodeId add_argument(Function& function, const Name& name) {
  const NodeId argument = function.num_arguments++;
  function.nodes.insert(function.nodes.begin() + argument, {name, kArgumentOp});
  const auto renumber = [&](Edges& inputs, NodeIds& controls) {
    for (Edge& input : inputs) input.node += input.node >= argument ? 1 : 0;
    for (NodeId& control : controls) control += control >= argument ? 1 : 0;
  };
  for (Node& node : function.nodes) renumber(node.inputs, node.controls);
  renumber(function.results, function.targets);
  return argument;
}

class Unstacker {
 public:
  Unstacker(Function& outer, Edges& inputs, Loop& loop)
      : outer_(outer), inputs_(inputs), condition_(loop.condition), body_(loop.body) {}

  void run() {
    bool found = false;
    for (auto i = static_cast<NodeId>(body_.results.size()); i < body_.num_arguments; ++i) {
      found |= unstack(i) || unstack_array(i);
    }
    // Each of these numbers the nodes anew.
    const auto any_hoisted = [&] {
      for (NodeId id = 0; id < std::ssize(body_.nodes); ++id) {
        if (hoist(id)) return true;
      }
      return false;
    };
    for (int count = 0; found && count < kMaxProducts; ++count) found = any_hoisted();
  }

 private:
  static constexpr int kMaxProducts = 16;

  // The item's shape is then known without it, but its index may still be out of range.
  void read_tensor(NodeId reader, std::string_view op) {
    body_.nodes[reader].op = op;
    body_.targets.push_back(reader);
  }

  bool unstack(NodeId invariant) {
    const NodeId maker = skip_identities(outer_, inputs_[invariant]).node;
    Node list = outer_.nodes[maker];
    if (list.op != "TensorListFromTensor" || list.inputs.size() != 2 || !item_type(list)) {
      return false;
    }
    const std::vector<NodeId> readers = readers_of(body_, invariant);
    const auto only_reads = [&](NodeId id) {
      const Node& node = body_.nodes[id];
      return node.op == "Identity" || (node.op == "TensorListGetItem" && node.inputs.size() == 3 &&
                                       item_type(node) == item_type(list));
    };
    if (!std::ranges::all_of(readers, only_reads) || !readers_of(condition_, invariant).empty()) {
      return false;
    }
    for (const NodeId id : readers) {
      Node& node = body_.nodes[id];
      node.attributes = {};  // they give the type of a list
      if (node.op != "Identity") read_tensor(id, kItemOp);
    }
    // The identities that are passed over may carry control edges.
    Node gate{list.name, "Identity"};
    for (Edge edge = inputs_[invariant]; outer_.nodes[edge.node].op == "Identity";) {
      const Node& identity = outer_.nodes[edge.node];
      gate.controls.insert(gate.controls.end(), identity.controls.begin(), identity.controls.end());
      edge = identity.inputs[0];
    }
    list.op = kSequenceOp;
    const NodeId sequence = add_node(outer_, std::move(list));
    gate.inputs = {{sequence, 0}};
    inputs_[invariant] = {add_node(outer_, std::move(gate)), 0};
    // So that the list is not made merely to be waited for.
    for (Node& node : outer_.nodes) std::ranges::replace(node.controls, maker, sequence);
    std::ranges::replace(outer_.targets, maker, sequence);
    return true;
  }

  const Node& source(Edge edge) const { return outer_.nodes[skip_identities(outer_, edge).node]; }

  // Whether `size` is spelt as shape(tensor)[0].
  bool is_length_of(Edge size, Edge tensor) const {
    const Node& slice = source(size);
    if (slice.op != "StridedSlice" || slice.inputs.size() != 4) return false;
    const auto mask = [&](std::string_view name) {
      const auto* bits = slice.attributes.find_as<int64_t>(name);
      return bits != nullptr ? *bits : 0;
    };
    const Node& shape = source(slice.inputs[0]);
    return shape.op == "Shape" && shape.inputs == Edges{tensor} &&
           int32_constant(source(slice.inputs[1]), /*rank=*/1) == 0 &&
           mask("shrink_axis_mask") == 1 && mask("ellipsis_mask") == 0 &&
           mask("new_axis_mask") == 0;
  }

  // Whether the node fills all of `array`, and only the loop uses that afterwards.
  bool fills(const Node& scatter, Edge array) const {
    if (scatter.op != "TensorArrayScatterV3" || scatter.inputs.size() != 4 ||
        scatter.inputs[0] != array) {
      return false;
    }
    const Node& maker = outer_.nodes[array.node];
    const Node& indices = source(scatter.inputs[1]);
    int64_t users = std::ranges::count(outer_.results, array);
    for (const Node& node : outer_.nodes) users += std::ranges::count(node.inputs, array);
    return users == 2 && maker.inputs.size() == 1 &&
           is_length_of(maker.inputs[0], scatter.inputs[2]) && indices.op == "Range" &&
           indices.inputs.size() == 3 && int32_constant(source(indices.inputs[0])) == 0 &&
           int32_constant(source(indices.inputs[2])) == 1;
  }

  // TensorFlow 1 scatters the input into an array. That still happens, and reports its faults. No
  // item may be read twice, as the array would have cleared it.
  bool unstack_array(NodeId invariant) {
    const Edge array = inputs_[invariant];
    if (outer_.nodes[array.node].op != "TensorArrayV3" || array.port != 0) return false;
    const std::vector<NodeId> readers = readers_of(body_, invariant);
    if (readers.size() != 1 || !readers_of(condition_, invariant).empty()) return false;
    Node& read = body_.nodes[readers[0]];
    if (read.op != "TensorArrayReadV3" || read.inputs.size() != 3) return false;
    const NodeId index = skip_identities(body_, read.inputs[1]).node;
    const NodeId flow = skip_identities(body_, read.inputs[2]).node;
    const auto variables = std::ssize(body_.results);
    if (index >= variables || !is_counter(body_, index) || flow < variables ||
        flow >= body_.num_arguments) {
      return false;
    }
    const Node& scatter = source(inputs_[flow]);
    const auto* wanted = read.attributes.find_as<DType>("dtype");
    const auto* held = outer_.nodes[array.node].attributes.find_as<DType>("dtype");
    if (!fills(scatter, array) || wanted == nullptr || held == nullptr || *wanted != *held) {
      return false;
    }
    read.attributes = {};
    read_tensor(readers[0], kArrayItemOp);
    inputs_[invariant] = {
        add_node(outer_, {scatter.name, "Identity", {scatter.inputs[2]}, {inputs_[flow].node}})};
    return true;
  }

  // The same tensor outside the loop, if it is an invariant or a constant.
  std::optional<Edge> outside(Edge edge) {
    const NodeId id = skip_identities(body_, edge).node;
    if (id >= std::ssize(body_.results) && id < body_.num_arguments) return inputs_[id];
    const Node& node = body_.nodes[id];
    if (node.op != "Const") return std::nullopt;
    return Edge{
        add_node(outer_, {.name = node.name, .op = node.op, .attributes = node.attributes})};
  }

  bool hoist(NodeId id) {
    if (body_.nodes[id].op != "MatMul" || body_.nodes[id].inputs.size() != 2) return false;
    const Node product = body_.nodes[id];
    const Node item = body_.nodes[skip_identities(body_, product.inputs[0]).node];
    const auto weights = reads_item(item) ? outside(product.inputs[1]) : std::nullopt;
    if (!weights) return false;
    const Edge sequence = inputs_[skip_identities(body_, item.inputs[0]).node];
    inputs_.push_back({add_node(outer_, {.name = product.name,
                                         .op = kProductsOp,
                                         .inputs = {sequence, *weights},
                                         .attributes = product.attributes})});
    const NodeId products = add_argument(body_, product.name);
    add_argument(condition_, product.name);
    Node& node = body_.nodes[id + 1];
    const Edge index = body_.nodes[skip_identities(body_, node.inputs[0]).node].inputs[1];
    node.op = kItemProductOp;
    node.inputs.insert(node.inputs.end(), {{products, 0}, index});
    return true;
  }

  Function& outer_;
  Edges& inputs_;
  Function& condition_;
  Function& body_;
};

}  // namespace

Edge skip_identities(const Function& function, Edge edge) {
  for (;;) {
    const Node& node = function.nodes[edge.node];
    if (node.op != "Identity" || node.inputs.size() != 1 || edge.port != 0) return edge;
    edge = node.inputs[0];
  }
}

std::optional<int32_t> int32_constant(const Node& node, int rank) {
  const auto* value = node.op == "Const" ? node.attributes.find_as<Literal>("value") : nullptr;
  if (value == nullptr || value->shape().rank() != rank || value->shape().elements() != 1 ||
      value->values().dtype() != DType::kInt32 || !value->whole()) {
    return std::nullopt;
  }
  return value->values().values<int32_t>()[0];
}

bool is_counter(const Function& body, NodeId variable) {
  const auto source = [&](Edge edge) { return skip_identities(body, edge).node; };
  const Node& sum = body.nodes[source(body.results[variable])];
  return (sum.op == "Add" || sum.op == "AddV2") && sum.inputs.size() == 2 &&
         source(sum.inputs[0]) == variable &&
         int32_constant(body.nodes[source(sum.inputs[1])]) == 1;
}

void unstack_sequences(Function& outer, Edges& inputs, Loop& loop) {
  Unstacker(outer, inputs, loop).run();
}

}  // namespace treadle
