#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tools/cli/call/feed_source.h"
#include "treadle/graph.h"
#include "treadle/inspect.h"
#include "treadle/tensor.h"

namespace treadle::cli {

struct FeedOptions {
  std::vector<std::pair<std::string, std::string>> inputs;  // a name, and a .npy file or a literal
  std::vector<std::string> archives;
  bool random = false;
  int64_t batch = 1;
  std::vector<std::pair<std::string, Shape>> shapes;  // of random inputs
};

// What a run is to compute and to do. With neither, it fetches the graph's outputs.
struct Goals {
  std::vector<std::string> fetches;
  std::vector<std::string> targets;
};

struct Feeds {
  std::vector<std::string> names;
  std::vector<Tensor> tensors;
};

// `inputs` come first, an archive gives those that are still missing, and random values are made
// for whatever else the fetches need.
std::vector<FeedSource> open_feeds(const FeedOptions& options, const Graph& graph,
                                   const Goals& goals);

// The same, read whole. Throws Error before that if the files would take more than `memory_limit`.
Feeds gather_feeds(const FeedOptions& options, const Graph& graph, const Goals& goals,
                   size_t memory_limit = SIZE_MAX);

// The inputs that the fetches need, that have no default, and that `feeds` lacks.
std::vector<TensorInfo> missing_inputs(const Graph& graph, const Goals& goals, const Feeds& feeds);

}  // namespace treadle::cli
