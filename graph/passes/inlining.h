#pragma once

#include "graph/base/function_ref.h"
#include "graph/ir/function.h"
#include "graph/ir/module.h"
#include "graph/ir/op_declaration.h"

namespace treadle {

// Replaces each call, If and While of a pruned function by the nodes of the functions that it
// names, in TensorFlow 1's terms: Switch and Merge for a branch, a frame for a loop. So both
// dialects are pruned and planned alike. The result is pruned. Throws Error for a function that is
// missing, broken, recursive, nested too deeply or given the wrong number of inputs. `on_replace`
// sees each node that goes.
Function inline_functions(Function function, const Library& library, OpLookup ops,
                          FunctionRef<void(const Node&)> on_replace);

}  // namespace treadle
