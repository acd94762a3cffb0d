#pragma once

#include <string_view>

#include "graph/passes/variables.h"
#include "treadle/tensor.h"

namespace treadle {

// Rows that a run has computed, and that its commit adds to a table of float32.
struct RowUpdate {
  // Throws Error unless the rows and the indices fit `table`.
  void check(const Tensor& table, std::string_view name) const;

  // Once it is checked. Rows that meet are added in their order, as the op's kernel adds them.
  void apply(Tensor& table) const noexcept;

  const VariableUse* use;
  Tensor rows;
  Tensor indices;
};

}  // namespace treadle
