#pragma once

#include <string>

#include "treadle/graph.h"
#include "treadle/inspect.h"

namespace treadle::cli {

// The inspected part of a graph in Graphviz's language, with its inputs, outputs and obstacles
// coloured and its control edges dashed.
std::string to_dot(const Graph& graph, const Inspection& inspection);

}  // namespace treadle::cli
