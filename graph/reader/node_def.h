#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/ir/module.h"
#include "graph/reader/constant_store.h"

namespace treadle {

// Reads the NodeDefs of one file, which must outlive it. Throws wire::Malformed.
class NodeReader {
 public:
  // `producer` is the version of the GraphDef format that the file was written in, and
  // `later_types` are those of text_to_binary.
  NodeReader(int64_t producer, std::span<const std::string> later_types)
      : producer_(producer), later_types_(later_types) {}

  // All but its inputs, which may name later nodes: their names are appended to `inputs`. With a
  // `store`, large constants stay in the file.
  Node read(std::string_view node_def, std::vector<std::string_view>& inputs,
            ConstantStore* store = nullptr);

 private:
  AttributeMap shared_attributes(std::string_view fields, ConstantStore* store);

  int64_t producer_;
  std::span<const std::string> later_types_;
  NamePool names_;
  // By their bytes. Most nodes say no more than `T: float`, so a few maps serve a whole graph.
  std::unordered_map<std::string_view, AttributeMap> attributes_;
};

}  // namespace treadle
