#pragma once

#include <string>
#include <vector>

#include "tools/cli/call/bound_call.h"

namespace treadle::cli {

// One copy of what is to be scaled.
struct Workload {
  // Each takes some 10 ms on one core.
  static Workload matmul();
  static Workload conv3d();

  static Workload load(const CallOptions& options);

  // For the first copies in replicate(graph).
  BoundCall side_by_side(const Session& replicas, int copies) const;

  // With each input whose first size is open repeated along it. Throws Error if there is none.
  BoundCall batched(const Session& session, int copies) const;

  std::string name;
  Graph graph;
  Goals goals;
  Feeds feeds;
};

}  // namespace treadle::cli
