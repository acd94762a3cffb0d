// What the opaque handles of the C API hold, where more than one file needs to know.
#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "treadle/c_api.h"
#include "treadle/session.h"

struct treadle_tensor {
  treadle::Tensor tensor;
};

struct treadle_graph {
  treadle::Graph graph;
};

struct treadle_session {
  treadle::Session session;
};

struct treadle_session_options {
  treadle::SessionOptions options;
};

struct treadle_run_options {
  mutable std::stop_source stop;  // which is thread-safe
  std::optional<std::chrono::steady_clock::duration> timeout;
  std::function<bool()> should_stop;
};

namespace treadle::c {

// The C API's number for a type. Those that exist only inside a graph are unknown there.
int number_of(std::optional<DType> dtype);

// For a run that starts now. `options` may be null.
RunOptions for_run(const treadle_run_options* options);

}  // namespace treadle::c
