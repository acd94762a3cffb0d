#pragma once

#include <optional>
#include <vector>

#include "kernels/work/work.h"

namespace treadle {

// What work asks of an operand. What it leaves open is absent.
struct OperandRule {
  std::optional<DType> dtype;
  std::optional<int64_t> elements;
  int64_t reach = 0;  // of one that is strided: how many elements it needs, with its gaps
};

struct OperandRules {
  std::vector<OperandRule> inputs;
  std::vector<OperandRule> outputs;
  bool open = false;  // there may be more of either
};

OperandRules operands_of(const Work& work);

}  // namespace treadle
