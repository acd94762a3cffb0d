// A MetaGraphDef: a graph, with what says how to restore and to use it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/graph.h"

namespace treadle {

struct MetaGraph {
  struct Asset {
    std::string tensor;  // which is to be fed its path
    std::string file;
  };

  // What TensorFlow 1 notes of a variable.
  struct Listed {
    bool is_local = false;  // it is meant to start afresh in every session
    std::string whole;      // the variable that it is a partition of, if any
    std::string slice;      // which partition, as a saver writes that
  };

  std::string_view graph_def;  // within the bytes that were read
  std::vector<SignatureInfo> signatures;
  std::string restore_op;
  std::vector<std::string> setup_targets;
  std::vector<Asset> assets;
  std::map<std::string, Listed, std::less<>> variables;  // by node
  // For each of TensorFlow 2's functions, the saved objects that are its last arguments.
  std::map<std::string, std::vector<int64_t>> captures;
};

// These throw wire::Malformed.

MetaGraph read_meta_graph(std::string_view meta_graph_def);

// Of a SavedModel's MetaGraphDefs, the one that is most meant for serving on a CPU.
std::string_view choose_meta_graph(std::string_view saved_model);

}  // namespace treadle
