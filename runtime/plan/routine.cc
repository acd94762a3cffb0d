#include "runtime/plan/routine.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "graph/base/fail.h"
#include "graph/base/pages.h"
#include "graph/passes/inlining.h"
#include "graph/passes/loops.h"
#include "graph/passes/prune.h"
#include "kernels/ops/refusals.h"
#include "kernels/ops/table.h"

namespace treadle {
namespace {

std::string why_unsupported(std::string_view op, const std::set<std::string>& to_feed = {}) {
  if (const auto refusal = refusal_of(op)) {
    if (to_feed.empty()) return std::string(*refusal);
    return fmt::format("{}. To run the rest, feed {}", *refusal, fmt::join(to_feed, ", "));
  }
  if (op.starts_with("Save") || op.starts_with("Restore") || op.ends_with("File")) {
    return "a graph may not read or write files; use the session's save() and restore()";
  }
  return "the op is not supported; feed this node's outputs, or fetch tensors that do not need it";
}

// The tensors at which a graph leaves the ops that are refused on purpose, by their nodes.
std::map<NodeId, std::set<std::string>> tensors_to_feed(const Function& function) {
  const auto is_refused = [&](const Node& node) { return refusal_of(node.op).has_value(); };
  std::map<NodeId, std::set<std::string>> tensors;
  const auto note = [&](std::span<const Edge> edges) {
    for (const auto [id, port] : edges) {
      const Node& source = function.nodes[id];
      if (is_refused(source)) tensors[id].insert(fmt::format("'{}:{}'", source.name, port));
    }
  };
  for (const Node& node : function.nodes) {
    if (!is_refused(node)) note(node.inputs);
  }
  note(function.results);
  return tensors;
}

void check_ports(const Function& function, std::span<const Edge> edges) {
  for (const auto [id, port] : edges) {
    if (port == 0) continue;  // nearly always; the planner checks the rest
    const Node& source = function.nodes[id];
    const OpDefinition* definition = op_table().find(source.op);
    // A write has been given an output for each of its variables.
    if (definition == nullptr || definition->has(kWritesVariables)) continue;
    const auto count = definition->signature.num_outputs(source.attributes);
    if (count && port >= *count) fail("{} has no output {}", describe(source), port);
  }
}

// Calls `check`, and makes an obstacle of any Error.
void judge(const Node& node, std::vector<Obstacle>& obstacles, FunctionRef<void()> check) {
  try {
    check();
  } catch (const Error& error) {
    obstacles.push_back({node.name.string(), node.op.string(), error.what()});
  }
}

class RoutineReader {
 public:
  RoutineReader(OpReader& ops, std::vector<Obstacle>& obstacles)
      : ops_(ops), obstacles_(obstacles) {}

  std::shared_ptr<const Routine> read(const std::shared_ptr<const Function>& function) {
    std::shared_ptr<const Routine>& known = routines_[function.get()];
    if (known) return known;
    check_ports(*function, function->results);
    std::vector<Routine::Entry> entries;
    reserve_populated(entries, function->nodes.size());
    entries.resize(function->nodes.size());
    std::optional<std::map<NodeId, std::set<std::string>>> to_feed;
    for (NodeId id = function->num_arguments; id < std::ssize(function->nodes); ++id) {
      const Node& node = function->nodes[id];
      Routine::Entry& entry = entries[id];
      if (node.loop) {
        entry.loop = read_loop(node.loop);
        continue;
      }
      judge(node, obstacles_, [&] {
        const auto [definition, op] = ops_.read(node);
        if (op == nullptr) {
          if (!to_feed) to_feed = tensors_to_feed(*function);
          fail("{}", why_unsupported(node.op, (*to_feed)[id]));
        }
        entry = {definition, op};
        check_ports(*function, node.inputs);
      });
    }
    known = std::make_shared<const Routine>(Routine{function, std::move(entries), ops_.ops()});
    return known;
  }

 private:
  std::unique_ptr<const Routine::Loop> read_loop(const std::shared_ptr<const Loop>& functions) {
    auto loop = std::make_unique<Routine::Loop>();
    loop->condition = read({functions, &functions->condition});
    loop->body = read({functions, &functions->body});
    // The cell's nodes are the body's, and so would be obstacles twice.
    if (auto form = obstacles_.empty() ? scan_form_of(*functions) : std::nullopt) {
      loop->scan = std::make_shared<const ScanForm>(*std::move(form));
      loop->cell = read({loop->scan, &loop->scan->cell});
    }
    return loop;
  }

  OpReader& ops_;
  std::vector<Obstacle>& obstacles_;
  // A loop may lie in both the condition and the body of another, at every level.
  std::map<const Function*, std::shared_ptr<const Routine>> routines_;
};

}  // namespace

// A step may change a list in place only if no later step reads it. So nodes are sorted by the
// number of changes to lists on the longest path that ends in them, which puts a list's other
// readers before the node that changes it, unless they follow more changes themselves.
std::vector<NodeId> Routine::lowering_order() const {
  std::vector<int32_t> changes(function->nodes.size());
  std::vector<NodeId> order;
  order.reserve(function->nodes.size());
  for (NodeId id = function->num_arguments; id < std::ssize(function->nodes); ++id) {
    const Node& node = function->nodes[id];
    for (const Edge input : node.inputs) changes[id] = std::max(changes[id], changes[input.node]);
    for (const NodeId control : node.controls) {
      changes[id] = std::max(changes[id], changes[control]);
    }
    changes[id] += entries[id].has(kChangesList) ? 1 : 0;
    order.push_back(id);
  }
  const auto rank = [&](NodeId id) { return std::pair(changes[id], id); };
  if (!std::ranges::is_sorted(order, {}, rank)) std::ranges::sort(order, {}, rank);
  return order;
}

bool is_placeholder(const Node& node) {
  return node.op == "Placeholder" || node.op == "PlaceholderV2";
}

Function select(const Graph& graph, std::span<const std::string> fetches,
                std::span<const std::string> feeds, std::span<const std::string> targets,
                bool to_run) {
  const Module& module = Module::of(graph);
  const auto is_key = [&](const std::string& name) { return feed_tensor(graph, name) != name; };
  Boundary boundary{.skips_identities = to_run && module.model.variables.empty() &&
                                        !module.library.contains("Identity")};
  for (const std::string& name : feeds) {
    const Edge edge = module.find(feed_tensor(graph, name));
    check_ports(module.main, {&edge, 1});
    // A signature may have several keys for one tensor. The last that is fed gives its value.
    const auto earlier = boundary.feeds.find(edge);
    if (earlier != boundary.feeds.end()) {
      const std::string& other = feeds[earlier->second];
      if (other == name || !is_key(other) || !is_key(name)) fail("'{}' is fed twice", name);
    }
    boundary.feeds[edge] = boundary.num_arguments++;
  }
  for (const std::string& name : fetches) {
    boundary.results.push_back(module.find(fetch_tensor(graph, name)));
  }
  for (const std::string& name : targets) {
    boundary.targets.push_back(module.find(fetch_tensor(graph, name)).node);
  }
  return prune(module.main, boundary);
}

Compiled compile(Function selected, const Module& module, std::vector<Obstacle>& obstacles,
                 RandomStreams* streams) {
  const Library& library = module.library;
  OpReader ops;
  const auto check_attributes = [&](const Node& node) {
    if (!library.contains(node.op)) {
      judge(node, obstacles, [&] {
        if (ops.read(node).op == nullptr) fail("{}", why_unsupported(node.op));
      });
    } else if (find_op(node.op) != nullptr) {
      fail_at(node, "a function of the graph has the name of this op; rename the function");
    }
  };
  Function flat = inline_functions(std::move(selected), library, find_op, check_attributes);
  for (const Node& node : flat.nodes) {
    if (marks_a_loop(node)) check_attributes(node);
  }
  RandomStreams fresh;
  (streams != nullptr ? *streams : fresh).bind(flat, find_op);
  std::vector<VariableUse> variables = bind_variables(flat, module.model, find_op);
  flat = recover_loops(std::move(flat), find_op);
  thread_variables(flat, variables, find_op);
  defer_row_updates(flat, variables, module.model);
  return {RoutineReader(ops, obstacles).read(std::make_shared<const Function>(std::move(flat))),
          std::move(variables)};
}

}  // namespace treadle
