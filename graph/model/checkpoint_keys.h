#pragma once

#include <set>
#include <string>

#include "graph/ir/module.h"
#include "graph/ir/op_declaration.h"
#include "graph/model/meta_graph.h"

namespace treadle {

// Returns all the keys that the model's saver restores.
//
// Finds out under which key a checkpoint has each of the model's variables, and which node
// initializes it. Variables that have one key become one.
//
// Treadle does not run the graph's own saver, which could be told to read or write any file. It
// reads which tensor that would assign to which variable. Where TensorFlow 2 has exported a
// variable that its saver misses, the graph of saved objects tells.
std::set<std::string> find_checkpoint_keys(const Function& main, const Library& library,
                                           const MetaGraph& meta, std::string_view object_graph,
                                           OpLookup ops, Model& model);

}  // namespace treadle
