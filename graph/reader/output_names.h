// Inside a function a tensor is "node:output:index", where `output` is a name from the definition
// of the node's op. This finds the ports behind such a name.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "graph/ir/module.h"

namespace treadle {

// The ports of one output: a single one, or those of a list.
struct Ports {
  int64_t first = 0;
  std::optional<int64_t> count = 1;  // none if it is not known
  bool list = false;
};

// For an op whose outputs are `names`, a tensor each. Throws Error if none is `output`.
Ports ports_among(std::span<const std::string_view> names, std::string_view op,
                  std::string_view output);

// For one of TensorFlow's own ops. Throws Error if it is known not to have that output.
Ports ports_of(const NamedNode& node, std::string_view output);

}  // namespace treadle
