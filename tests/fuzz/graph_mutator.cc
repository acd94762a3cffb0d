// Changing a GraphDef's bytes nearly always breaks it, so libFuzzer is given these mutations of
// nodes and edges. Many leave a graph that still runs, and so reach the planner and the kernels.
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "graph/base/fail.h"
#include "graph/reader/node_def.h"
#include "graph/reader/text_format.h"
#include "kernels/ops/table.h"
#include "tests/fuzz/target.h"
#include "tests/fuzz/value_mutator.h"

namespace treadle::fuzz {
namespace {

using namespace graphdef;  // NOLINT(google-build-using-namespace): for the names of the types
using Nodes = google::protobuf::RepeatedPtrField<NodeDef>;

// What new nodes are offered: for each kind of value, the attributes that may have it.
const std::vector<AttrEntry>& typical_attributes() {
  static const std::vector<AttrEntry> kEntries = [] {
    const std::initializer_list<std::pair<const char*, std::vector<const char*>>> table = {
        {"b: true",
         {"adj_x", "adj_y", "align_corners", "dynamic_size", "exclusive", "half_pixel_centers",
          "is_training", "keep_dims", "narrow_range", "resize_if_index_out_of_bounds", "reverse",
          "transpose_a", "transpose_b", "Truncate"}},
        {"i: 1",
         {"axis", "batch_dims", "begin_mask", "ellipsis_mask", "end_mask", "new_axis_mask",
          "num_elements", "seq_dim", "shrink_axis_mask"}},
        {"i: 2", {"block_size", "num", "num_bits", "num_split"}},
        {"f: 0.5", {"alpha", "epsilon", "exponential_avg_factor"}},
        {"type: DT_FLOAT", {"dtype", "DstT", "element_dtype"}},
        {"type: DT_INT64", {"DstT", "out_type", "shape_type"}},
        {"shape { dim { size: -1 } }", {"element_shape", "shape"}},
        {"list { i: [1, 1, 1, 1] }", {"dilations", "ksize", "strides"}},
        {"list { i: [1, 1, 1, 1, 1] }", {"dilations", "ksize", "strides"}},
        {"list { i: 0 }", {"squeeze_dims"}},
        {"s: 'SAME'", {"padding"}},
        {"s: 'NCHW'", {"data_format"}},
        {"s: 'REFLECT'", {"mode"}},
        {"s: 'ab,bc->ac'", {"equation"}},
        {"s: 'loop'", {"frame_name", "message"}},
    };
    std::vector<AttrEntry> entries;
    for (const auto& [value, names] : table) {
      for (const char* name : names) {
        entries.emplace_back().set_key(name);
        google::protobuf::TextFormat::ParseFromString(value, entries.back().mutable_value());
      }
    }
    return entries;
  }();
  return kEntries;
}

std::string_view node_of(std::string_view input) {
  if (input.starts_with('^')) input.remove_prefix(1);
  return input.substr(0, input.find(':'));
}

class GraphMutator {
 public:
  GraphMutator(GraphDef& graph, unsigned seed)
      : graph_(graph), values_(seed), nodes_(graph.mutable_node()) {}

  void mutate() {
    using M = GraphMutator;
    static constexpr std::array kMutations = {
        &M::change_value, &M::change_value,  &M::change_value,  &M::change_value,
        &M::resize,       &M::resize,        &M::resize,        &M::retype,
        &M::change_op,    &M::add_reader,    &M::add_reader,    &M::rewire,
        &M::bypass,       &M::add_attribute, &M::drop_attribute};
    if (graph_.library().function_size() > 0 && values_.one_in(2)) {
      nodes_ = values_.pick(*graph_.mutable_library()->mutable_function()).mutable_node_def();
    }
    if (nodes_->empty()) return;
    do {
      (this->*values_.pick(kMutations))(values_.pick(*nodes_));
    } while (values_.one_in(3));
  }

  // Adds the nodes of `other`, and has one of its placeholders read a node of ours.
  void splice(GraphDef other) {
    const std::string prefix = fresh_name() + "/";
    std::string link = values_.pick(*nodes_).name();
    for (NodeDef& node : *other.mutable_node()) {
      node.set_name(prefix + node.name());
      for (std::string& input : *node.mutable_input()) {
        input.insert(input[0] == '^' ? 1 : 0, prefix);
      }
      if (node.op() == "Placeholder" && !link.empty() && !values_.one_in(4)) {
        node.set_op("Identity");
        node.clear_attr();
        node.add_input(std::exchange(link, {}));
      }
    }
    graph_.MergeFrom(other);
  }

 private:
  std::string fresh_name() { return fmt::format("n{}", values_.below(1 << 20)); }

  std::string output_of(const NodeDef& node) {
    const int port = values_.one_in(10) ? values_.below(3) : 0;
    return fmt::format("{}:{}{}", node.name(), nodes_ == &graph_.node() ? "" : "output:", port);
  }

  // Type attributes are optional, and would contradict most changes to the inputs.
  static void drop_types(NodeDef& node) {
    drop_attributes(node, [](const AttrEntry& entry) {
      return entry.key() == "N" || (entry.key().starts_with('T') && entry.value().has_type());
    });
  }

  static void drop_attributes(NodeDef& node, const auto& unwanted) {
    auto& entries = *node.mutable_attr();
    entries.erase(std::remove_if(entries.begin(), entries.end(), unwanted), entries.end());
  }

  void for_each_value(const auto& visit) {
    const auto visit_all = [&](Nodes& nodes) {
      for (NodeDef& node : nodes) {
        for (AttrEntry& entry : *node.mutable_attr()) visit(*entry.mutable_value());
      }
    };
    visit_all(*graph_.mutable_node());
    for (FunctionDef& function : *graph_.mutable_library()->mutable_function()) {
      visit_all(*function.mutable_node_def());
    }
  }

  void change_value(NodeDef& node) {
    if (node.attr().empty()) return;
    AttrValue* value = values_.pick(*node.mutable_attr()).mutable_value();
    // A type that is changed alone is nearly always refused, so look twice more for another kind.
    for (int tries = 2; tries > 0 && value->has_type(); --tries) {
      value = values_.pick(*node.mutable_attr()).mutable_value();
    }
    values_.mutate(*value);
  }

  // Changes one size wherever it occurs, so that shapes which fitted each other still do.
  void resize(NodeDef& /*node*/) {
    std::vector<std::pair<TensorShapeProto::Dim*, int64_t>> axes;
    for_each_value([&](AttrValue& value) {
      if (!value.has_tensor() && !value.has_shape()) return;
      auto* shape = value.has_shape() ? value.mutable_shape()
                                      : value.mutable_tensor()->mutable_tensor_shape();
      for (auto& axis : *shape->mutable_dim()) axes.emplace_back(&axis, axis.size());
    });
    if (axes.empty()) return;
    const int64_t from = values_.pick(axes).second;
    const int64_t to = values_.integer(from);
    const bool all = values_.one_in(2);
    for (const auto& [axis, size] : axes) {
      if (size == from && (all || !values_.one_in(3))) axis->set_size(to);
    }
    const bool contents = values_.one_in(2);
    for_each_value([&](AttrValue& value) {
      if (!value.has_tensor()) return;
      TensorProto& tensor = *value.mutable_tensor();
      unpack(tensor);
      if (contents) std::ranges::replace(*tensor.mutable_int64_val(), from, to);
      pack(tensor);
    });
  }

  // The same for a type.
  void retype(NodeDef& /*node*/) {
    const DataType from = values_.one_in(2)   ? DT_FLOAT
                          : values_.one_in(4) ? values_.type()
                                              : DT_INT32;
    const DataType to = from == DT_INT32 && values_.one_in(2) ? DT_INT64 : values_.type();
    for_each_value([&](AttrValue& value) {
      if (value.has_type() && value.type() == from) value.set_type(to);
      if (value.has_list()) std::ranges::replace(*value.mutable_list()->mutable_type(), from, to);
      if (value.has_tensor() && value.tensor().dtype() == from) {
        unpack(*value.mutable_tensor());
        value.mutable_tensor()->set_dtype(to);
        pack(*value.mutable_tensor());
      }
    });
  }

  // Offers the node's op the typical attributes, and keeps those that it reads.
  void fit_attributes(NodeDef& node, const OpDefinition& op) {
    const auto entries = node.attr();
    node.clear_attr();
    for (const AttrEntry& entry : typical_attributes()) {
      if (!values_.one_in(4)) *node.add_attr() = entry;
    }
    node.mutable_attr()->MergeFrom(entries);  // of two with one name, the later counts
    const std::string bytes = node.SerializeAsString();
    std::vector<std::string_view> inputs;
    const AttributeMap map = NodeReader(0, {}).read(bytes, inputs).attributes;
    Attributes attributes(map);
    succeeds([&] { op.make(attributes); });
    const std::vector<std::string_view> unread = attributes.unread();
    drop_attributes(
        node, [&](const AttrEntry& entry) { return std::ranges::count(unread, entry.key()); });
  }

  static int fewest_inputs(const OpDefinition& op) {
    const std::string_view inputs = op.signature.text().substr(0, op.signature.text().find("->"));
    return inputs.empty() ? 0 : static_cast<int>(std::ranges::count(inputs, ',')) + 1;
  }

  void change_op(NodeDef& node) {
    for (int tries = 0; tries < 20 && !node.name().empty(); ++tries) {
      const auto& [name, op] = values_.pick(op_table().all());
      if (fewest_inputs(op) != node.input_size()) continue;
      node.set_op(std::string(name));
      return fit_attributes(node, op);
    }
  }

  std::string add_constant(DataType dtype) {
    NodeDef& node = *nodes_->Add();
    node.set_name(fresh_name());
    node.set_op("Const");
    node.add_attr()->set_key("value");
    *node.mutable_attr(0)->mutable_value()->mutable_tensor() = values_.tensor(dtype);
    return output_of(node);
  }

  // A new node of any op, which reads `source`, other nodes and new constants.
  void add_reader(NodeDef& source) {
    const auto& [name, op] = values_.pick(op_table().all());
    NodeDef node;
    node.set_name(fresh_name());
    node.set_op(std::string(name));
    const int count = fewest_inputs(op);
    for (int i = 0; i < count; ++i) {
      node.add_input(i == 0 || values_.one_in(4) ? output_of(source)
                     : values_.one_in(3)         ? output_of(values_.pick(*nodes_))
                                         : add_constant(values_.one_in(3) ? DT_FLOAT : DT_INT32));
    }
    if (count > 0 && values_.one_in(4)) node.mutable_input()->SwapElements(0, values_.below(count));
    fit_attributes(node, op);
    *nodes_->Add() = std::move(node);
  }

  void rewire(NodeDef& node) {
    drop_types(node);
    const NodeDef& source = values_.pick(*nodes_);
    if (node.input().empty() || values_.one_in(5)) return node.add_input("^" + source.name());
    switch (values_.below(6)) {
      case 0: return node.add_input(output_of(source));
      case 1: return node.mutable_input()->RemoveLast();
      case 2: values_.pick(*node.mutable_input()) = add_constant(values_.type()); return;
      default: values_.pick(*node.mutable_input()) = output_of(source);
    }
  }

  // Removes the node. Those that read it read one of its inputs instead.
  void bypass(NodeDef& node) {
    if (nodes_->size() == 1) return;
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it outlives the node
    const std::string name = node.name();
    const std::string stand_in =
        node.input().empty() ? output_of(values_.pick(*nodes_)) : values_.pick(node.input());
    nodes_->erase(std::ranges::find(*nodes_, name, &NodeDef::name));
    for (NodeDef& reader : *nodes_) {
      for (std::string& input : *reader.mutable_input()) {
        if (node_of(input) == name) input = stand_in;
      }
    }
  }

  void add_attribute(NodeDef& node) {
    const OpDefinition* op = op_table().find(node.op());
    if (op != nullptr && !node.name().empty()) fit_attributes(node, *op);
  }

  void drop_attribute(NodeDef& node) {
    if (node.attr().empty()) return;
    const std::string key = values_.pick(node.attr()).key();
    drop_attributes(node, [&](const AttrEntry& entry) { return entry.key() == key; });
  }

  GraphDef& graph_;
  ValueMutator values_;
  Nodes* nodes_;  // of the graph itself, or of one of its functions
};

std::optional<GraphDef> parse(const uint8_t* data, size_t size) {
  std::string bytes(reinterpret_cast<const char*>(data), size);
  if (is_text(bytes)) succeeds([&] { bytes = text_to_binary(bytes); });
  GraphDef graph;
  if (!graph.ParseFromString(bytes) || graph.node().empty()) return std::nullopt;
  graph.DiscardUnknownFields();
  return graph;
}

std::string to_text(const GraphDef& graph) {
  std::string text;
  google::protobuf::TextFormat::PrintToString(graph, &text);
  return text;
}

// The count of bytes, or 0 if there is no room.
size_t store(const std::string& bytes, uint8_t* data, size_t max_size) {
  return bytes.size() <= max_size ? std::ranges::copy(bytes, data).out - data : 0;
}

}  // namespace
}  // namespace treadle::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  using namespace treadle::fuzz;
  if (auto graph = seed % 16 == 0 ? std::nullopt : parse(data, size)) {
    GraphMutator(*graph, seed).mutate();
    const std::string bytes = seed % 256 == 1 ? to_text(*graph) : graph->SerializeAsString();
    if (const size_t stored = store(bytes, data, max_size)) return stored;
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size,
                                            const uint8_t* second, size_t second_size, uint8_t* out,
                                            size_t max_size, unsigned seed) {
  using namespace treadle::fuzz;
  // libFuzzer asks for this as often as for a mutation, and graphs would soon be large and slow.
  auto graph = seed % 8 == 0 ? parse(first, first_size) : std::nullopt;
  auto other = graph ? parse(second, second_size) : std::nullopt;
  if (!graph || !other) return 0;
  GraphMutator(*graph, seed).splice(*std::move(other));
  return store(graph->SerializeAsString(), out, max_size);
}
