#include "runtime/api/call.h"

#include <algorithm>

#include "graph/base/fail.h"

namespace treadle {
namespace {

// Each kind of obstacle once, with its first node.
[[noreturn]] void refuse(const std::vector<Obstacle>& obstacles) {
  constexpr size_t kMostListed = 50;
  std::vector<std::pair<const Obstacle*, int>> kinds;
  for (const Obstacle& obstacle : obstacles) {
    const auto known = std::ranges::find_if(kinds, [&](const auto& kind) {
      return kind.first->op == obstacle.op && kind.first->cause == obstacle.cause &&
             !obstacle.op.starts_with("Placeholder");
    });
    if (known != kinds.end()) {
      ++known->second;
    } else if (kinds.size() < kMostListed) {
      kinds.emplace_back(&obstacle, 0);
    }
  }
  std::string message;
  for (const auto& [first, others] : kinds) {
    message +=
        fmt::format("{}node '{}' ({}){}: {}", message.empty() ? "" : "\n", first->node, first->op,
                    others > 0 ? fmt::format(" and {} more", others) : "", first->cause);
  }
  fail("{}", message);
}

std::string why_unfed(const Graph& graph, const Node& placeholder) {
  const std::string tensor = placeholder.name.string() + ":0";
  for (const auto& input : graph.signature() != nullptr ? std::span(graph.signature()->inputs)
                                                        : std::span<const SignatureInfo::End>()) {
    if (input.tensor == tensor) return fmt::format("it must be fed, as '{}'", input.key);
  }
  return "it must be fed";
}

void check_feed(const TensorInfo& feed, const Tensor& input) {
  if (feed.dtype && *feed.dtype != input.dtype()) {
    fail("feed '{}': it is {}, but the graph declares {}", feed.name, input.dtype(), *feed.dtype);
  }
  if (!feed.shape.admits(input.shape())) {
    fail("feed '{}': it has shape {}, but the graph declares {}", feed.name, input.shape(),
         feed.shape);
  }
}

// Steps write only to their outputs, and none of those is ever an argument.
Argument borrow(const Tensor& tensor, Argument::Kind kind) {
  void* const data = const_cast<void*>(tensor.data());
  if (!tensor.gpu()) return {{tensor.dtype(), tensor.shape(), data}, kind};
  return {{tensor.dtype(), tensor.shape()}, kind, 0, data};
}

}  // namespace

Call::Call(const Graph& graph, std::vector<std::string> fetch_names,
           std::vector<std::string> feed_names, std::vector<std::string> target_names,
           RandomStreams* streams)
    : signature(graph.signature()),
      fetches(std::move(fetch_names)),
      targets(std::move(target_names)) {
  const Module& module = Module::of(graph);
  std::vector<Obstacle> obstacles;
  auto [routine, uses] = compile(select(graph, fetches, feed_names, targets, /*to_run=*/true),
                                 module, obstacles, streams);
  for (const Node& node : routine->function->nodes) {
    if (is_placeholder(node)) {
      obstacles.push_back({node.name.string(), node.op.string(), why_unfed(graph, node)});
    }
  }
  if (!obstacles.empty()) refuse(obstacles);

  for (const std::string& name : feed_names) feeds.push_back(describe_tensor(graph, name));
  variables = std::move(uses);
  for (const VariableUse& use : variables) {
    if (use.is_written) written.push_back(use.variable);
  }
  stage = first_stage(routine, /*in_loop=*/false);
}

Argument Call::argument_for(size_t feed, const Tensor& input) const {
  check_feed(feeds[feed], input);
  return borrow(input, Argument::Kind::kTensor);
}

void Call::pass_variables(const Module& module, const VariableStore::Values& values,
                          std::span<Argument> arguments) const {
  for (size_t i = 0; i < variables.size(); ++i) {
    const VariableUse& use = variables[i];
    const VariableStore::Value& value = values[use.variable];
    Argument& argument = arguments[feeds.size() + i];
    if (!value.tensor) {
      if (!use.is_threaded) VariableStore::fail_for(module.model.variables[use.variable], value);
      argument = {{DType::kResource}, Argument::Kind::kTensor};
      continue;
    }
    // What the call writes would need another plan next time, if it counted as weights now.
    const bool is_weights = value.is_weights && !use.is_written;
    if (value.is_weights && !is_weights) module.weights->pin(*value.tensor);
    argument =
        borrow(*value.tensor, is_weights ? Argument::Kind::kWeights : Argument::Kind::kTensor);
  }
}

std::vector<RowUpdate> Call::row_updates() const {
  std::vector<RowUpdate> updates;
  for (const VariableUse& use : variables) {
    if (use.deferred) updates.push_back({&use});
  }
  return updates;
}

std::optional<std::vector<Argument>> Call::declared_arguments() const {
  std::vector<Argument> arguments;
  for (const TensorInfo& feed : feeds) {
    PartialShape declared = feed.shape;
    if (declared.sizes && !declared.sizes->empty() && declared.sizes->front() < 0) {
      declared.sizes->front() = 1;
    }
    const std::optional<Shape> shape = declared.exact();
    if (!feed.dtype || !shape) return std::nullopt;
    arguments.push_back({{*feed.dtype, *shape}, Argument::Kind::kTensor});
  }
  return arguments;
}

}  // namespace treadle
