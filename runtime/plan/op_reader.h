#pragma once

#include <array>
#include <memory>
#include <vector>

#include "graph/ir/function.h"
#include "kernels/ops/lowering/op.h"

namespace treadle {

// Makes the Op of a node from its attributes. Nodes that are written alike mostly get the same one.
class OpReader {
 public:
  using Ops = std::vector<std::unique_ptr<const Op>>;

  struct Result {
    const OpDefinition* definition = nullptr;
    const Op* op = nullptr;
  };

  // Both are null if the op is not supported. Throws Error if the node does not suit its op.
  Result read(const Node& node);

  // Owns all that it has made and will make.
  std::shared_ptr<const Ops> ops() const { return ops_; }

 private:
  struct Recent {
    Name op;
    AttributeMap attributes;
    size_t num_inputs = 0;
    Result result;
  };

  std::shared_ptr<Ops> ops_ = std::make_shared<Ops>();
  std::array<Recent, 128> recent_;  // by a hash
};

}  // namespace treadle
