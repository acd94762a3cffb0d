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

void check_feed(const TensorInfo& feed, const Tensor& input) {
  if (input.dtype() == DType::kString) fail("feed '{}': strings cannot be fed", feed.name);
  if (feed.dtype && *feed.dtype != input.dtype()) {
    fail("feed '{}': it is {}, but the graph declares {}", feed.name, input.dtype(), *feed.dtype);
  }
  if (!feed.shape.admits(input.shape())) {
    fail("feed '{}': it has shape {}, but the graph declares {}", feed.name, input.shape(),
         feed.shape);
  }
}

}  // namespace

Call::Call(const Graph& graph, std::vector<std::string> fetch_names,
           std::vector<std::string> feed_names, RandomStreams* streams)
    : fetches(std::move(fetch_names)) {
  const Module& module = Module::of(graph);
  std::vector<Obstacle> obstacles;
  auto routine = compile(select(module, fetches, feed_names), module.library, obstacles, streams);
  for (const Node& node : routine->function->nodes) {
    if (is_placeholder(node)) obstacles.push_back({node.name, node.op, "it must be fed"});
  }
  if (!obstacles.empty()) refuse(obstacles);

  for (const std::string& name : feed_names) feeds.push_back(describe_tensor(graph, name));
  stage = first_stage(routine, /*in_loop=*/false);
}

Argument Call::argument_for(size_t feed, const Tensor& input) const {
  check_feed(feeds[feed], input);
  // Steps write only to their outputs, and none of those is ever a feed.
  return {{input.dtype(), input.shape(), const_cast<void*>(input.data())}, Argument::Kind::kTensor};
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
