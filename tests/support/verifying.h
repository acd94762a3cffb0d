#pragma once

#include <utility>

#include "runtime/device/target.h"

namespace treadle::test {

// A session that verifies its programs after each pass, as in a debug build.
inline Session verifying_session(Graph graph, SessionOptions options = {}) {
  Tuning tuning = options.tuning != nullptr ? *options.tuning : Tuning();
  tuning.verify = true;
  options.tuning = &tuning;
  return Session(std::move(graph), options);
}

}  // namespace treadle::test
