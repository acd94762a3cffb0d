#pragma once

#include <span>
#include <string_view>

#include "graph/ir/module.h"
#include "graph/ir/op_declaration.h"
#include "graph/reader/node_def.h"

namespace treadle {

// The functions of all of a graph's FunctionDefLibrary messages. Throws wire::Malformed, and Error
// if two different functions have one name.
Library read_functions(std::span<const std::string_view> libraries, NodeReader& reader,
                       OpLookup ops);

// Whether two entries of a library have the same nodes, edges and attributes, in whatever order
// they were written. Merging graphs leaves such copies, and their bytes need not be equal.
bool same_function(const Library::mapped_type& a, const Library::mapped_type& b);

}  // namespace treadle
