#pragma once

#include "graph/ir/module.h"
#include "graph/ir/op_declaration.h"
#include "graph/model/meta_graph.h"

namespace treadle {

// Finds out under which key a checkpoint has each of the model's variables, and which node
// initializes it. Variables that have one key become one.
//
// Treadle does not run the graph's own saver, which could be told to read or write any file. It
// reads which tensor that would assign to which variable. Where TensorFlow 2 has exported a
// variable that its saver misses, the graph of saved objects tells.
void find_checkpoint_keys(const Function& main, const Library& library, const MetaGraph& meta,
                          OpLookup ops, Model& model);

}  // namespace treadle
