// For ops on variables. They are lowered with the variables' values in place of their handles, and
// one that writes gives the new values as its outputs; see graph/passes/variables.h.
#pragma once

#include <string>

#include "kernels/ops/lowering/attributes.h"
#include "kernels/ops/lowering/lowering.h"

namespace treadle {

class VariableOp {
 public:
  explicit VariableOp(Attributes& attributes);

 protected:
  static bool has_value(Value variable) { return variable.dtype() != DType::kResource; }

  // Throws Error if it has none.
  Value value_of(Lowering& op, int input = 0) const;

  // Throws Error unless the two have one type.
  void require_type(Value variable, Value operand) const;

  const std::string& name() const { return name_; }

 private:
  std::string name_;
};

// Rows of `table`, which the leading axes of `indices` choose or, with `is_nd`, its last axis.
struct TableRows {
  TableRows(Lowering& op, Value table, Value indices, bool is_nd = false);

  Value read(Lowering& op, Value table) const;

  // The table with each row combined with its update in turn, or replaced if that is kCopy.
  Value write(Lowering& op, Value table, Value updates, Elementwise combine,
              bool distinct = false) const;

  Value indices;
  Selection selection;
  Shape shape;
};

}  // namespace treadle
