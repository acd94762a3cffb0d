// MatMul and its batched forms.
#include "kernels/ops/lowering/matmul.h"

#include <optional>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

struct MatMul {
  explicit MatMul(Attributes& attributes)
      : transpose_a(attributes.get<bool>("transpose_a", false)),
        transpose_b(attributes.get<bool>("transpose_b", false)) {}

  void lower(Lowering& op) const {
    require_rank(op.input(0), 2, "the left operand");
    require_rank(op.input(1), 2, "the right operand");
    op.output(matmul(op, op.input(0), op.input(1), transpose_a, transpose_b));
  }

  OpenSizes infer(Inference& op) const {
    return {op.sizes(0, 2)[transpose_a ? 1 : 0], op.sizes(1, 2)[transpose_b ? 0 : 1]};
  }

  bool transpose_a;
  bool transpose_b;
};

// Version 2 added broadcasting, and version 3 a result of another type than the operands.
struct BatchMatMul {
  BatchMatMul(Attributes& attributes, int version)
      : broadcasts(version >= 2),
        adjoint_x(attributes.get<bool>("adj_x", false)),
        adjoint_y(attributes.get<bool>("adj_y", false)),
        result_type(version >= 3 ? attributes.find<DType>("Tout") : std::nullopt) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    const Value y = op.input(1);
    if (!broadcasts && batch_of(x) != batch_of(y)) {
      fail("batch sizes differ, {} and {}", x.shape(), y.shape());
    }
    const auto operand = [&](Value given, bool is_adjoint) {
      const Value value = cast(op, given, result_type.value_or(given.dtype()));
      const bool conjugates = is_adjoint && value.dtype() == DType::kComplex64;
      return conjugates ? map(op, Elementwise::kConj, {value}) : value;
    };
    op.output(matmul(op, operand(x, adjoint_x), operand(y, adjoint_y), adjoint_x, adjoint_y));
  }

  OpenSizes infer(Inference& op) const {
    const OpenSizes x = op.sizes(0);
    const OpenSizes y = op.sizes(1);
    if (x.size() < 2 || y.size() < 2) throw UnknownRank();
    OpenSizes sizes = broadcast_sizes({x.begin(), x.end() - 2}, {y.begin(), y.end() - 2});
    sizes.insert(sizes.end(), {x.end()[adjoint_x ? -1 : -2], y.end()[adjoint_y ? -2 : -1]});
    return sizes;
  }

  static Shape batch_of(Value value) {
    return value.shape().slice(0, std::max(0, value.rank() - 2));
  }

  bool broadcasts;
  bool adjoint_x;
  bool adjoint_y;
  std::optional<DType> result_type;
};

}  // namespace

template <>
void add_ops<OpFamily::kMatmul>(OpTable& table) {
  table.add<MatMul>("MatMul", "T, T -> T; grad_a, grad_b");
  table.add<BatchMatMul>("BatchMatMul", "T, T -> T; grad_x, grad_y", 1);
  table.add<BatchMatMul>("BatchMatMulV2", "T, T -> T; grad_x, grad_y", 2);
  table.add<BatchMatMul>("BatchMatMulV3", "Ta, Tb -> Tout; grad_x, grad_y", 3);
}

}  // namespace treadle
