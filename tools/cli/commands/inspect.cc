#include "treadle/inspect.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "tools/cli/base/json.h"
#include "tools/cli/base/text.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/inspect/dot.h"
#include "tools/cli/inspect/placement.h"
#include "tools/cli/inspect/plan.h"

namespace treadle::cli {
namespace {

// What is not declared is null.
Json as_json(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    Json shape;
    if (tensor.shape.sizes) {
      shape = Json::array();
      for (const int64_t size : *tensor.shape.sizes) {
        shape.push_back(size < 0 ? Json() : Json(size));
      }
    }
    list.push_back({{"name", tensor.name},
                    {"dtype", tensor.dtype ? Json(name_of(*tensor.dtype)) : Json()},
                    {"shape", shape},
                    {"has_default", tensor.has_default}});
  }
  return list;
}

Json as_json(const Inspection& inspection) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json obstacles = Json::array();
  for (const Obstacle& obstacle : inspection.obstacles) {
    obstacles.push_back({{"node", or_null(obstacle.node)},
                         {"op", or_null(obstacle.op)},
                         {"cause", obstacle.cause}});
  }
  return {{"will_run", inspection.obstacles.empty()},
          {"inputs", as_json(inspection.inputs)},
          {"outputs", as_json(inspection.outputs)},
          {"node_count", inspection.nodes.size()},
          {"weight_bytes", inspection.weight_bytes},
          {"op_counts", inspection.op_counts},
          {"obstacles", obstacles}};
}

std::string list_tensors(const std::vector<TensorInfo>& tensors) {
  Table rows;
  for (const TensorInfo& tensor : tensors) {
    rows.push_back({tensor.name, std::string(tensor.dtype ? name_of(*tensor.dtype) : "?"),
                    tensor.shape.sizes ? to_string(tensor.shape) : "",
                    tensor.has_default ? "has a default" : ""});
  }
  return rows.empty() ? "  none\n" : format_table(std::move(rows));
}

std::string list_ops(const std::map<std::string, int64_t>& op_counts) {
  std::multimap<int64_t, std::string, std::greater<>> commonest_first;
  for (const auto& [op, count] : op_counts) commonest_first.emplace(count, op);
  Table rows;
  for (const auto& [count, op] : commonest_first) rows.push_back({op, std::to_string(count)});
  return format_table(std::move(rows));
}

// A missing op is often in hundreds of nodes, so those with one op and one cause share an entry.
std::string list_obstacles(const std::vector<Obstacle>& obstacles) {
  constexpr size_t kNodesNamed = 3;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
  for (const Obstacle& obstacle : obstacles) {
    groups[{obstacle.op, obstacle.cause}].push_back(obstacle.node);
  }
  std::string text;
  for (const auto& [problem, nodes] : groups) {
    if (problem.first.empty()) {  // its cause names the node, if there is one
      text += printable("  " + problem.second) + '\n';
      continue;
    }
    std::string where = nodes.size() == 1 ? "node " : "nodes ";
    for (size_t i = 0; i < std::min(nodes.size(), kNodesNamed); ++i) {
      where += fmt::format("{}'{}'", i == 0 ? "" : ", ", nodes[i]);
    }
    if (nodes.size() > kNodesNamed) {
      where += fmt::format(" and {} more", nodes.size() - kNodesNamed);
    }
    text += printable(fmt::format("  {} ({}): {}", where, problem.first, problem.second)) + '\n';
  }
  return text;
}

std::string as_text(const Inspection& inspection) {
  const std::string verdict =
      inspection.obstacles.empty()
          ? "The graph will run.\n"
          : fmt::format("The graph will not run. It has {}:\n{}",
                        count_of(std::ssize(inspection.obstacles), "obstacle"),
                        list_obstacles(inspection.obstacles));
  return fmt::format("Inputs:\n{}\nOutputs:\n{}\nOps:\n{}\n{}, with {} of weights.\n{}",
                     list_tensors(inspection.inputs), list_tensors(inspection.outputs),
                     list_ops(inspection.op_counts), count_of(std::ssize(inspection.nodes), "node"),
                     format_bytes(static_cast<double>(inspection.weight_bytes)), verdict);
}

std::vector<TensorInfo> variables_of(const Graph& graph) {
  std::vector<TensorInfo> variables;
  for (const auto& [name, dtype, shape] : graph.variables()) {
    variables.push_back({name, dtype, shape});
  }
  return variables;
}

std::vector<std::string> keys_of(const std::vector<SignatureInfo::End>& ends) {
  std::vector<std::string> keys(ends.size());
  std::ranges::transform(ends, keys.begin(), &SignatureInfo::End::key);
  return keys;
}

Json model_as_json(const Graph& graph) {
  Json signatures = Json::object();
  for (const auto& [key, inputs, outputs] : graph.signatures()) {
    signatures[key] = {{"inputs", keys_of(inputs)}, {"outputs", keys_of(outputs)}};
  }
  Json variables = as_json(variables_of(graph));
  for (Json& variable : variables) variable.erase("has_default");
  return {{"signature", graph.signature() != nullptr ? Json(graph.signature()->key) : Json()},
          {"signatures", signatures},
          {"variables", variables}};
}

std::string model_as_text(const Graph& graph) {
  Table signatures;
  for (const SignatureInfo& each : graph.signatures()) {
    signatures.push_back({(&each == graph.signature() ? "* " : "  ") + each.key,
                          fmt::format("{} -> {}", fmt::join(keys_of(each.inputs), ", "),
                                      fmt::join(keys_of(each.outputs), ", "))});
  }
  const std::vector<TensorInfo> variables = variables_of(graph);
  return (signatures.empty()
              ? ""
              : fmt::format("Signatures (* is shown below):\n{}\n", format_table(signatures))) +
         (variables.empty() ? "" : fmt::format("Variables:\n{}\n", list_tensors(variables)));
}

Placement placement_for(const Graph& graph, const CallOptions& options, const Feeds& feeds) {
  Session::Feeds named;
  for (size_t i = 0; i < feeds.names.size(); ++i) {
    named.emplace_back(feeds.names[i], feeds.tensors[i]);
  }
  const Goals goals = choose_goals(options.goals, graph);
  Placement placement =
      placement_of(graph, options.session.device, goals.fetches, named, goals.targets);
  note_fallback(placement.device);
  return placement;
}

}  // namespace

void inspect_command(const CallOptions& options, const std::vector<std::string>& feeds,
                     Format format) {
  Graph graph = load_graph(options);
  // So that a model without a default can still be asked which signatures it has.
  if (graph.signature() == nullptr && !graph.signatures().empty() &&
      options.goals.fetches.empty()) {
    graph = graph.with_signature(graph.signatures().front().key);
  }
  const Inspection inspection = inspect(graph, options.goals.fetches, feeds, options.goals.targets);
  if (format == Format::kJson) {
    Json json = as_json(inspection);
    json.update(model_as_json(graph));
    print_json(json);
  } else {
    print(format == Format::kDot ? to_dot(graph, inspection)
                                 : model_as_text(graph) + as_text(inspection));
  }
}

void inspect_placement_command(CallOptions options, Format format) {
  const Graph graph = load_graph(options);
  options.feeds.random = true;
  const Feeds feeds = gather_feeds(options.feeds, graph, options.goals);
  const Inspection inspection =
      inspect(graph, options.goals.fetches, feeds.names, options.goals.targets);
  Json json = as_json(inspection);
  std::string text = as_text(inspection);
  if (inspection.obstacles.empty()) {
    const Placement placement = placement_for(graph, options, feeds);
    json["placement"] = placement_as_json(placement);
    text += placement_as_text(placement);
  }
  if (format == Format::kJson) {
    print_json(json);
  } else {
    print(text);
  }
}

void inspect_plan_command(CallOptions options, Format format) {
  const Graph graph = load_graph(options);
  options.feeds.random = true;
  const Placement placement =
      placement_for(graph, options, gather_feeds(options.feeds, graph, options.goals));
  print(format == Format::kDot ? plan_as_dot(placement) : plan_as_text(placement));
}

}  // namespace treadle::cli
