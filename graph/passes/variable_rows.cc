// A new value for a large table would copy all of it, for the sake of a few rows. So where adding
// to rows is a run's only write of a table, and nothing reads the sum, that is left to the commit.
#include <algorithm>
#include <set>

#include "graph/passes/variables.h"

namespace treadle {
namespace {

constexpr size_t kWorthDeferring = size_t{256} << 10;

bool is_large_table(const Variable& variable) {
  return variable.value && variable.value->dtype() == DType::kFloat32 &&
         variable.value->bytes() >= kWorthDeferring;
}

std::multiset<NodeId> nodes_read(const Function& function) {
  std::multiset<NodeId> read;
  for (const Node& node : function.nodes) {
    for (const Edge input : node.inputs) read.insert(input.node);
  }
  for (const Edge result : function.results) read.insert(result.node);
  return read;
}

}  // namespace

void defer_row_updates(Function& function, std::span<VariableUse> uses, const Model& model) {
  const auto written = std::ranges::count_if(uses, &VariableUse::is_written);
  size_t next_result = function.results.size() - written;
  std::multiset<NodeId> read;
  for (int i = 0; i < std::ssize(uses); ++i) {
    VariableUse& use = uses[i];
    if (!use.is_written) continue;
    const size_t result = next_result++;
    const NodeId id = function.results[result].node;
    Node& node = function.nodes[id];
    const bool subtracts = node.op == "ResourceScatterSub";
    const Edge argument{static_cast<NodeId>(function.num_arguments - std::ssize(uses) + i), 0};
    if ((!subtracts && node.op != "ResourceScatterAdd") || node.inputs.size() != 3 ||
        node.inputs[0] != argument || !is_large_table(model.variables[use.variable])) {
      continue;
    }
    if (read.empty()) read = nodes_read(function);
    if (read.count(id) > 1) continue;

    use.deferred = DeferredUpdate{describe(node), subtracts};
    function.results[result] = node.inputs[2];
    function.results.push_back(node.inputs[1]);
    // What comes after the write still waits for all that came before it.
    node.controls.push_back(node.inputs[1].node);
    node.controls.push_back(node.inputs[2].node);
    node = {node.name, "NoOp", {}, node.controls};
    function.targets.push_back(id);
  }
}

}  // namespace treadle
