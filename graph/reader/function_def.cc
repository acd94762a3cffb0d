#include "graph/reader/function_def.h"

#include <treadle_graphdef.pb.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <unordered_map>
#include <utility>

#include "graph/base/fail.h"
#include "graph/base/wire.h"

namespace treadle {
namespace {

using graphdef::ArgDef;
using graphdef::FunctionDef;
using graphdef::NameEntry;
using graphdef::OpDef;
using wire::Field;
using wire::Fields;

using Names = std::unordered_map<std::string_view, std::string_view>;

// A list is named in a few bytes, and its node can claim any length.
constexpr int64_t kMaxListedTensors = 1'000'000;

// The names of a signature's inputs or outputs.
std::vector<std::string_view> argument_names(std::string_view signature, int number) {
  std::vector<std::string_view> names;
  for (const Field& field : Fields(signature)) {
    if (field.number() != number) continue;
    names.push_back(wire::bytes_of(field.bytes(), ArgDef::kNameFieldNumber));
    if (!wire::bytes_of(field.bytes(), ArgDef::kNumberAttrFieldNumber).empty() ||
        !wire::bytes_of(field.bytes(), ArgDef::kTypeListAttrFieldNumber).empty()) {
      fail("'{}' is a list whose length an attribute gives, and such templates are not supported",
           names.back());
    }
  }
  return names;
}

// The ports of one output: a single one, or those of a list.
struct Ports {
  int64_t first = 0;
  std::optional<int64_t> count = 1;  // none if it is not known
  bool list = false;
};

int64_t port_among(std::span<const std::string_view> names, std::string_view op,
                   std::string_view output) {
  const auto found = std::ranges::find(names, output);
  if (found == names.end()) fail("{} has no output '{}'", op, output);
  return found - names.begin();
}

// Rewrites the names that a function has for its tensors as "node:port".
class PortNumbering {
 public:
  // `signatures` are those of the library's functions, by name.
  PortNumbering(const std::vector<NamedNode>& nodes, const Names& signatures, OpLookup ops)
      : signatures_(signatures), ops_(ops), nodes_(nodes.size()) {
    for (const NamedNode& node : nodes) nodes_.emplace(node.name, &node);
  }

  // Appends what `name` stands for: "argument", "argument:0", "node:output:index", "^node", or
  // "node:output" for all the tensors of that output.
  void append(std::string_view name, std::vector<std::string>& tensors) {
    const size_t colon = name.find(':');
    const auto found = nodes_.find(name.substr(0, colon));
    if (colon == std::string_view::npos || found == nodes_.end()) {
      tensors.emplace_back(name);  // link() reports a node that is missing
      return;
    }
    const NamedNode& node = *found->second;
    const std::string_view rest = name.substr(colon + 1);
    const auto add = [&](int64_t port) {
      tensors.push_back(fmt::format("{}:{}", node.name, port));
    };
    if (node.op == kArgumentOp) {
      if (rest != "0") fail("'{}' names no tensor: the argument is '{}'", name, node.name);
      return add(0);
    }

    const std::string_view output = rest.substr(0, rest.find(':'));
    if (output.empty() || parse_index(output)) fail_at_form(name);
    const Ports ports = find_ports(node, output);
    if (output.size() < rest.size()) {
      const std::optional<int64_t> index = parse_index(rest.substr(output.size() + 1));
      if (!index) fail_at_form(name);
      if (ports.count && *index >= *ports.count) {
        fail("'{}' names no tensor: that output has {}", name, *ports.count);
      }
      return add(ports.first + *index);
    }
    if (ports.list && !ports.count) {
      fail("'{}' is a list of unknown length; name each tensor, as node:output:index", name);
    }
    const int64_t count = ports.count.value_or(1);
    if (count < 0 || count > kMaxListedTensors - listed_) {
      fail("'{}' stands for {} tensors, and a function's lists may have {} in all", name, count,
           kMaxListedTensors);
    }
    listed_ += count;
    for (int64_t index = 0; index < count; ++index) add(ports.first + index);
  }

 private:
  [[noreturn]] static void fail_at_form(std::string_view name) {
    fail("the tensor name '{}' is not of the form node:output or node:output:index", name);
  }

  static std::optional<int64_t> parse_index(std::string_view text) {
    uint32_t index = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), index);
    if (error != std::errc() || end != text.end()) return std::nullopt;
    return index;
  }

  Ports find_ports(const NamedNode& node, std::string_view output) const {
    // TensorFlow 1 calls a function by using its name as an op.
    if (const auto callee = signatures_.find(node.op); callee != signatures_.end()) {
      const auto names = argument_names(callee->second, OpDef::kOutputArgFieldNumber);
      return {port_among(names, node.op, output)};
    }
    // An op that has one output or is not supported is judged once the node is needed.
    const OpDeclaration* op = ops_(node.op);
    if (op == nullptr || op->signature.output_names().empty()) return {.count = std::nullopt};
    const int64_t first = port_among(op->signature.output_names(), node.op, output);
    if (!op->signature.outputs_repeat()) return {first};
    return {first, op->signature.num_outputs(node.attributes), /*list=*/true};
  }

  const Names& signatures_;
  OpLookup ops_;
  std::unordered_map<std::string_view, const NamedNode*> nodes_;
  int64_t listed_ = 0;
};

std::string_view signature_of(std::string_view function_def) {
  return wire::message_of(function_def, FunctionDef::kSignatureFieldNumber);
}

std::string_view name_of_function(std::string_view function_def) {
  return wire::bytes_of(signature_of(function_def), OpDef::kNameFieldNumber);
}

Function read_function(std::string_view function_def, const Names& signatures, NodeReader& reader,
                       OpLookup ops) {
  const std::string_view signature = signature_of(function_def);
  std::vector<NamedNode> nodes;
  for (const std::string_view name : argument_names(signature, OpDef::kInputArgFieldNumber)) {
    nodes.push_back({{name, kArgumentOp}});
  }
  const auto num_arguments = static_cast<int>(nodes.size());

  // A last node reads the results and the targets, so that they are linked like any other input.
  NamedNode sink{{"(results)", "Return"}};
  Names returned;
  for (const Field& field : Fields(function_def)) {
    const auto entry = [&](int number) { return wire::bytes_of(field.bytes(), number); };
    switch (field.number()) {
      case FunctionDef::kNodeDefFieldNumber: {
        std::vector<std::string_view> inputs;
        Node node = reader.read(field.bytes(), inputs);
        nodes.push_back({std::move(node), {inputs.begin(), inputs.end()}});
        break;
      }
      case FunctionDef::kRetFieldNumber:
        returned[entry(NameEntry::kKeyFieldNumber)] = entry(NameEntry::kValueFieldNumber);
        break;
      case FunctionDef::kControlRetFieldNumber:
        sink.input_names.push_back(fmt::format("^{}", entry(NameEntry::kValueFieldNumber)));
        break;
      default: break;
    }
  }

  PortNumbering numbering(nodes, signatures, ops);
  for (NamedNode& node : nodes) {
    for (const std::string& input : std::exchange(node.input_names, {})) {
      numbering.append(input, node.input_names);
    }
  }
  for (const std::string_view name : argument_names(signature, OpDef::kOutputArgFieldNumber)) {
    const auto tensor = returned.find(name);
    if (tensor == returned.end() || tensor->second.starts_with('^')) {
      fail("its result '{}' is given no value", name);
    }
    const size_t before = sink.input_names.size();
    numbering.append(tensor->second, sink.input_names);
    if (const size_t count = sink.input_names.size() - before; count != 1) {
      fail("its result '{}' is given {} tensors; name one, as node:output:index", name, count);
    }
  }
  nodes.push_back(std::move(sink));
  for (const NamedNode& node : nodes) {
    for (const std::string& input : node.input_names) {
      // The last node is ours, so no edge may name it, with or without a '^'.
      if (input.find(nodes.back().name) <= 1) fail("no node is named '{}'", nodes.back().name);
    }
  }

  Function function = link(std::move(nodes));
  function.num_arguments = num_arguments;
  function.results = std::move(function.nodes.back().inputs);
  function.targets = std::move(function.nodes.back().controls);
  function.nodes.pop_back();
  return function;
}

}  // namespace

Library read_functions(std::span<const std::string_view> libraries, NodeReader& reader,
                       OpLookup ops) {
  std::vector<std::string_view> function_defs;
  Names signatures;
  for (const std::string_view library : libraries) {
    for (const Field& field : Fields(library)) {
      if (field.number() != graphdef::FunctionDefLibrary::kFunctionFieldNumber) continue;
      function_defs.push_back(field.bytes());
      signatures.emplace(name_of_function(field.bytes()), signature_of(field.bytes()));
    }
  }

  Library library;
  for (const std::string_view function_def : function_defs) {
    Library::mapped_type function;
    try {
      function = read_function(function_def, signatures, reader, ops);
    } catch (const Error& error) {
      function = Unusable{error.what()};
    }
    const std::string_view name = name_of_function(function_def);
    const auto earlier = library.find(name);
    if (earlier == library.end()) {
      library.emplace(name, std::move(function));
    } else if (!same_function(earlier->second, function)) {
      fail("two different functions are named '{}'; rename one, or export the graph again", name);
    }
  }
  return library;
}

}  // namespace treadle
