#include "kernels/ops/lowering/variable.h"

#include "graph/base/axes.h"
#include "graph/passes/variables.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {

VariableOp::VariableOp(Attributes& attributes)
    : name_(attributes.get<std::string>(kVariableNameAttribute, "")) {}

Value VariableOp::value_of(Lowering& op, int input) const {
  if (has_value(op.input(input))) return op.input(input);
  fail(
      "{} '{}' has no value; restore a checkpoint or run its initializer first, or freeze the "
      "model "
      "with `python -m treadle.freeze`",
      input == 0 ? "variable" : "a slot of variable", name_);
}

void VariableOp::require_type(Value variable, Value operand) const {
  if (variable.dtype() == operand.dtype()) return;
  fail("variable '{}' is {}, but is given {}", name_, variable.dtype(), operand.dtype());
}

TableRows::TableRows(Lowering& op, Value table, Value given, bool is_nd)
    : indices(as_indices(op, given)), shape(indices.shape()) {
  if (is_nd) require_min_rank(indices, 1, "the tensor of indices");
  const int64_t depth = is_nd ? shape.back() : 1;
  if (depth > table.rank()) {
    fail("indices of shape {} are too deep for shape {}", shape, table.shape());
  }
  if (is_nd) shape = shape.slice(0, shape.rank() - 1);
  const Shape row = axes_from(table.shape(), static_cast<int>(depth));
  selection = {.dtype = table.dtype(),
               .index_type = indices.dtype(),
               .indexed = table.shape().slice(0, static_cast<int>(depth)),
               .count = shape.elements(),
               .row = row.elements()};
  shape.append(row);
  if (table.elements() == 0 && shape.elements() > 0) {
    fail("every index is out of range for shape {}", table.shape());
  }
}

Value TableRows::read(Lowering& op, Value table) const {
  return op.emit(work::Gather{selection}, {table, indices}, {table.dtype(), shape});
}

Value TableRows::write(Lowering& op, Value table, Value updates, Elementwise combine,
                       bool distinct) const {
  if (updates.rank() == 0) updates = broadcast(op, updates, shape);
  if (updates.shape() != shape) {
    fail("indices of shape {} into shape {} need updates of shape {}, not {}", indices.shape(),
         table.shape(), shape, updates.shape());
  }
  if (shape.elements() == 0) return table;
  return op.emit(work::Update{selection, combine, distinct}, {table, indices, updates},
                 table.type());
}

}  // namespace treadle
