#pragma once

#include <filesystem>
#include <string_view>

#include "graph/ir/op_declaration.h"
#include "treadle/graph.h"

namespace treadle {

// Graph::load, parse and adopt. Functions name tensors by the names that `ops` have for outputs.
Graph load_graph(const std::filesystem::path& path, OpLookup ops);
Graph parse_graph(std::string_view bytes, OpLookup ops);
Graph adopt_graph(Tensor bytes, OpLookup ops);

}  // namespace treadle
