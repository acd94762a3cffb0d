#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/ir/module.h"
#include "graph/ir/op_declaration.h"
#include "graph/reader/constant_store.h"

namespace treadle {

// A GraphDef's content. Only a ConstantStore lets it refer to the bytes that it was read from.
struct GraphDefContent {
  Function main;
  NameIndex ids;  // of its nodes
  Library library;
};

// Reads the binary form. Throws wire::Malformed, also if there is no node, and Error for a graph
// that TensorFlow would refuse as a whole. `later_types` are those of text_to_binary. If there is a
// `store`, the caller finishes it.
GraphDefContent read_graph_def(std::string_view graph_def, OpLookup ops, ConstantStore* store,
                               std::span<const std::string> later_types = {});

}  // namespace treadle
