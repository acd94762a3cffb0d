// From a file's bytes to its nodes: unpack, tell the format, read. Each function throws Error with
// the cause alone.
#pragma once

#include <cstdint>
#include <string_view>

#include "graph/model/meta_graph.h"
#include "graph/reader/bytes.h"
#include "graph/reader/graph_def.h"
#include "graph/reader/other_formats.h"

namespace treadle {

struct ModelFile {
  FileFormat format;
  GraphDefContent graph;
  MetaGraph meta;  // empty for a GraphDef. Its bytes are gone.
  std::shared_ptr<WeightCache> weights;
};

ModelFile read_model(std::string_view bytes, OpLookup ops);

// Overwrites `file`, in which the large constants then lie.
ModelFile read_model_in_place(Tensor file, OpLookup ops);

Tensor to_tensor(Bytes bytes);

}  // namespace treadle
