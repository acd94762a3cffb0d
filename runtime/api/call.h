#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/plan/stage.h"
#include "treadle/inspect.h"
#include "treadle/tensor.h"

namespace treadle {

// Some fetches and feeds of a graph, compiled. Immutable.
struct Call {
  // Throws Error, listing every obstacle, if they cannot run. Seeded random nodes draw from
  // `streams`, or from new ones if that is null.
  Call(const Graph& graph, std::vector<std::string> fetch_names,
       std::vector<std::string> feed_names, RandomStreams* streams = nullptr);

  // `input` as the argument for that feed, which borrows it. Throws Error unless its type and shape
  // are what the graph declares.
  Argument argument_for(size_t feed, const Tensor& input) const;

  std::vector<std::string> fetches;
  std::vector<TensorInfo> feeds;
  StageRef stage;
};

// Arguments without contents, of the types and shapes that a graph declares for some feeds.
class GuessedArguments {
 public:
  // An open size of the first axis is guessed as `batch`.
  GuessedArguments(std::span<const TensorInfo> feeds, int64_t batch);

  // False if some type or shape is still unknown.
  bool complete() const { return arguments_.size() == num_feeds_; }
  std::span<const Argument> get() const { return arguments_; }

 private:
  size_t num_feeds_;
  std::vector<Argument> arguments_;
};

}  // namespace treadle
