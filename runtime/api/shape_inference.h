#pragma once

#include <span>

#include "graph/ir/weight_cache.h"
#include "runtime/api/call.h"

namespace treadle {

// Gives `results` the types and sizes that hold for all feeds that the graph admits. Throws Error
// for the first fault of types or shapes that no feed could avoid.
void infer_results(const Call& call, const Module& module, std::span<TensorInfo> results);

}  // namespace treadle
