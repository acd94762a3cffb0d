#pragma once

#include "graph/ir/module.h"

namespace treadle {

// Whether two entries of a library have the same nodes, edges and attributes, in whatever order
// they were written. Merging graphs leaves such copies, and their bytes need not be equal.
bool same_function(const Library::mapped_type& a, const Library::mapped_type& b);

}  // namespace treadle
