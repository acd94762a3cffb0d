#pragma once

#include <string>
#include <string_view>

#include "treadle/graph.h"
#include "treadle/inspect.h"

namespace treadle::cli {

// For a quoted label, in which Graphviz also reads backslash escapes and HTML entities.
std::string escape_for_dot(std::string_view text);

// The inspected part of a graph in Graphviz's language, with its inputs, outputs and obstacles
// coloured and its control edges dashed.
std::string to_dot(const Graph& graph, const Inspection& inspection);

}  // namespace treadle::cli
