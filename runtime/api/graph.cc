// Here the reader meets the ops, which lie above it.
#include "treadle/graph.h"

#include "graph/model/load.h"
#include "kernels/ops/table.h"

namespace treadle {

Graph Graph::load(const std::filesystem::path& path) { return load_graph(path, find_op); }

Graph Graph::parse(std::span<const std::byte> bytes) {
  return parse_graph({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, find_op);
}

Graph Graph::adopt(Tensor bytes) { return adopt_graph(std::move(bytes), find_op); }

}  // namespace treadle
