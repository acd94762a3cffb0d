#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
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

// Named inputs and outputs, by which a SavedModel is meant to be used.
struct SignatureInfo {
  struct End {
    std::string key;
    std::string tensor;  // "node:port"
    std::optional<DType> dtype;
    PartialShape shape;
  };

  std::string key;
  std::vector<End> inputs;  // both in order of their keys
  std::vector<End> outputs;
};

// A variable, as far as the graph declares it.
struct VariableInfo {
  std::string name;
  std::optional<DType> dtype;
  PartialShape shape;
};

// The files that a graph was read from. The paths are empty if it came from memory.
struct ModelFiles {
  std::filesystem::path graph;
  bool is_meta_graph = false;   // it can have a checkpoint and assets
  bool is_saved_model = false;  // which holds a MetaGraph
  std::vector<std::filesystem::path> checkpoint;
  std::vector<std::filesystem::path> assets;
};

// A graph with its weights, and with the saved values of its variables.
//
// A Graph is an immutable handle: copies are cheap and share the weights and their packed forms,
// and any number of threads may use one. Loading judges the file and not the ops in it, so a graph
// with unsupported nodes loads, and runs wherever the fetches do not need them. A Graph
// that has been moved from may only be assigned to or destroyed.
class TREADLE_API Graph {
 public:
  // Reads a GraphDef, a SavedModel (its folder or its file), or a checkpoint with its MetaGraph
  // (its prefix, its folder or one of its files). The graph may be binary or text, gzipped or not,
  // and its content tells the format. Throws Error, which names the file, for anything else. Only a
  // model's assets are needed afterwards, when a session is made.
  static Graph load(const std::filesystem::path& path);

  // The same from memory. The graph keeps no reference to `bytes`, and has no checkpoint.
  static Graph parse(std::span<const std::byte> bytes);

  // The same from a tensor of uint8, which it overwrites and keeps, so that the weights are never
  // held twice. Nothing else may use the tensor's elements afterwards, also after a failure.
  static Graph adopt(Tensor bytes);

  // In the order in which they were written, without those inside functions.
  std::vector<NodeInfo> nodes() const;

  // What these refer to lives as long as the graph.
  std::span<const SignatureInfo> signatures() const;
  const ModelFiles& files() const;

  // The signature whose keys are names of this handle, before those of tensors. At first it is
  // "serving_default", or the only one. Null if there is none.
  const SignatureInfo* signature() const { return signature_; }

  // Another handle of the graph. An empty key chooses none. Throws Error for an unknown one.
  Graph with_signature(std::string_view key) const;

  std::vector<VariableInfo> variables() const;

 private:
  friend struct Module;
  explicit Graph(std::shared_ptr<const Module> module);

  std::shared_ptr<const Module> module_;
  const SignatureInfo* signature_ = nullptr;
};

}  // namespace treadle
