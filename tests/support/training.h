#pragma once

#include "tests/support/ops.h"

namespace treadle::test {

// A linear layer with variables "kernel", "bias" and "velocity", its "loss", and a node "train".
struct Training {
  Training();

  Session start(const SessionOptions& options = {}) const;
  void step(const Session& session) const { session.run({}, batch, {.targets = {"train"}}); }

  Session::Feeds first_values;
  Session::Feeds batch;
  Graph graph;
};

}  // namespace treadle::test
