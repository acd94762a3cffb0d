// The ops of graph/passes/sequences.h. A sequence is a tensor whose items lie along its first axis.
#include <algorithm>

#include "graph/base/axes.h"
#include "graph/passes/sequences.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/matmul.h"

namespace treadle {
namespace {

// From a tensor and the element shape that its list would have had, to that tensor.
struct Sequence {
  void lower(Lowering& op) const {
    const Value tensor = op.input(0);
    const Value shape = as_indices(op, op.input(1));
    require_min_rank(tensor, 1, "the tensor");
    const ShapeOperand operand = ShapeOperand::of(shape.type());
    const ItemShape declared = operand.read(op.resolve(shape).data());
    if (const Shape item = axes_from(tensor.shape(), 1); !declared.admits(item)) {
      fail("an item of shape {} does not fit the element shape {}", item, declared.partial());
    }
    op.output(tensor);
  }
};

Value item_of(Lowering& op, Value sequence, Value index) {
  require_min_rank(sequence, 1, "the sequence");
  const Shape item = axes_from(sequence.shape(), 1);
  // In an unrolled loop the plan knows the index.
  if (const std::optional<Tensor> known = op.resolve_if_fixed(as_single(index, "the index"))) {
    const int64_t at = known->values<int32_t>()[0];
    if (at >= 0 && at < sequence.shape()[0]) return op.view(sequence, item, at * item.elements());
  }
  const Selection selection{.dtype = sequence.dtype(),
                            .indexed = {sequence.shape()[0]},
                            .count = 1,
                            .row = item.elements()};
  return op.emit(work::Gather{selection}, {sequence, as_single(index, "the index")},
                 {sequence.dtype(), item});
}

// From a sequence, an index, and an element shape or a flow, which no item of a tensor needs.
struct Item {
  void lower(Lowering& op) const { op.output(item_of(op, op.input(0), op.input(1))); }
};

struct ProductOp {
  explicit ProductOp(Attributes& attributes)
      : transpose_a(attributes.get<bool>("transpose_a", false)),
        transpose_b(attributes.get<bool>("transpose_b", false)) {}

  bool transpose_a;
  bool transpose_b;
};

// From a sequence and weights to the product of each item with them. It is empty if the passes had
// better multiply for themselves, as they do to report a fault, or if all would take much memory.
struct Products : ProductOp {
  using ProductOp::ProductOp;

  void lower(Lowering& op) const {
    const Value items = op.input(0);
    const Value weights = op.input(1);
    const bool fits = !transpose_a && items.rank() == 3 && weights.rank() == 2 &&
                      items.shape()[2] == weights.shape()[transpose_b ? 1 : 0] &&
                      items.dtype() == DType::kFloat32 && items.elements() > 0;
    const auto bytes = [&] {
      return static_cast<double>(items.shape()[0] * items.shape()[1]) *
             static_cast<double>(weights.shape()[transpose_b ? 0 : 1] * sizeof(float));
    };
    op.output(fits && op.can_spare(static_cast<size_t>(std::min(bytes(), 0x1p62)))
                  ? matmul(op, items, weights, false, transpose_b)
                  : op.constant(Tensor::zeros(items.dtype(), {0})));
  }
};

// From an item, the weights, all the products and the item's index, to the item's product.
struct ItemProduct : ProductOp {
  using ProductOp::ProductOp;

  void lower(Lowering& op) const {
    if (op.input(2).elements() > 0) return op.output(item_of(op, op.input(2), op.input(3)));
    require_rank(op.input(0), 2, "the left operand");
    require_rank(op.input(1), 2, "the right operand");
    op.output(matmul(op, op.input(0), op.input(1), transpose_a, transpose_b));
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kSequence>(OpTable& table) {
  table.add<Sequence>(kSequenceOp, "element_dtype, shape_type -> element_dtype");
  table.add<Item>(kItemOp, "T, int32, int32 -> T");
  table.add<Item>(kArrayItemOp, "T, int32, float32 -> T");
  table.add<Products>(kProductsOp, "T, T -> T; grad_a, grad_b");
  table.add<ItemProduct>(kItemProductOp, "T, T, T, int32 -> T; grad_a, grad_b");
}

}  // namespace treadle
