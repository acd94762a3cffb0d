#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "treadle/export.h"
#include "treadle/tensor.h"

namespace treadle {

struct Module;

// A node, as the graph's author wrote it.
struct NodeInfo {
  std::string name;
  std::string op;
  std::vector<std::string> inputs;  // "node", "node:port", or "^node" for a control edge
};

// A frozen graph with its weights.
//
// A Graph is an immutable handle: copies are cheap and share the weights and their packed forms,
// and any number of threads may use one. Loading judges the file and not the ops in it, so a graph
// with unsupported nodes loads, and runs wherever the fetches do not need them. A Graph
// that has been moved from may only be assigned to or destroyed.
class TREADLE_API Graph {
 public:
  // Reads a GraphDef, binary or text, gzipped or not, from a file or a pipe. The content tells the
  // format. Throws Error, saying what the file is instead, if it is no GraphDef. The file is not
  // needed afterwards.
  static Graph load(const std::filesystem::path& path);

  // The same from memory. The graph keeps no reference to `bytes`.
  static Graph parse(std::span<const std::byte> bytes);

  // The same from a tensor of uint8, which it overwrites and keeps, so that the weights are never
  // held twice. Nothing else may use the tensor's elements afterwards, also after a failure.
  static Graph adopt(Tensor bytes);

  // In the order in which they were written, without those inside functions.
  std::vector<NodeInfo> nodes() const;

 private:
  friend struct Module;
  explicit Graph(std::shared_ptr<const Module> module) : module_(std::move(module)) {}

  std::shared_ptr<const Module> module_;
};

}  // namespace treadle
