// Softmax, its logarithm, and the losses made from them.
#include <array>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/reduce.h"

namespace treadle {
namespace {

using enum Elementwise;

constexpr int64_t kMaxFusedLength = 65536;  // a longer row is worth sharing out

// Along the last axis.
Value softmax(Lowering& op, Value logits, bool logarithm) {
  const DType dtype = logits.dtype();
  if (dtype != DType::kFloat32 && dtype != DType::kFloat64) {
    fail("the logits must be float32 or float64, not {}", dtype);
  }
  if (logits.elements() == 0) return logits;
  const std::array axes{logits.rank() - 1};
  if (dtype == DType::kFloat32 && logits.shape().back() <= kMaxFusedLength) {
    return op.emit(
        work::Softmax{logits.elements() / logits.shape().back(), logits.shape().back(), logarithm},
        {logits}, logits.type());
  }
  const Value shifted = map(op, kSub, {logits, reduce(op, Reduction::kMax, logits, axes)});
  const Value powers = map(op, kExp, {shifted});
  const Value sum = reduce(op, Reduction::kSum, powers, axes);
  return logarithm ? map(op, kSub, {shifted, map(op, kLog, {sum})}) : map(op, kDiv, {powers, sum});
}

struct Softmax {
  void lower(Lowering& op) const {
    require_min_rank(op.input(0), 1, "the logits");
    op.output(softmax(op, op.input(0), logarithm));
  }
  static constexpr auto infer = like_first_input;

  bool logarithm;
};

// Both losses give the loss of each row and its gradient.
struct CrossEntropy {
  static void lower(Lowering& op) {
    const Shape shape = broadcast_shape(op.input(0).shape(), op.input(1).shape());
    if (shape.rank() != 2) {
      fail("the logits {} and the labels {} must broadcast to a matrix", op.input(0).shape(),
           op.input(1).shape());
    }
    const Value logits = broadcast(op, op.input(0), shape);
    const Value labels = op.input(1);
    const Value terms = map(op, kMul, {labels, map(op, kNeg, {softmax(op, logits, true)})});
    op.output(op.reshape(reduce(op, Reduction::kSum, terms, std::array{1}), {shape[0]}));
    op.output(map(op, kSub, {softmax(op, logits, false), labels}));
  }
};

struct SparseCrossEntropy {
  static void lower(Lowering& op) {
    const Value logits = op.input(0);
    const Value labels = op.input(1);
    require_rank(logits, 2, "the logits");
    const int64_t rows = logits.shape()[0];
    const int64_t classes = logits.shape()[1];
    if (classes == 0) fail("the logits {} must have at least one class", logits.shape());
    if (!is_integer(labels.dtype()) || labels.shape() != Shape{rows}) {
      fail("the labels are {}{}, but the logits {} need one integer a row", labels.dtype(),
           labels.shape(), logits.shape());
    }
    const std::array inputs{softmax(op, logits, false), softmax(op, logits, true),
                            cast(op, labels, DType::kInt64)};
    const std::array outputs{TensorType{logits.dtype(), {rows}}, logits.type()};
    op.emit_outputs(work::SparseLoss{logits.dtype(), rows, classes}, inputs, outputs);
  }
};

}  // namespace

template <>
void add_ops<OpFamily::kSoftmax>(OpTable& table) {
  table.add<Softmax>("Softmax", "T -> T", /*logarithm=*/false).with(kWidensHalves);
  table.add<Softmax>("LogSoftmax", "T -> T", /*logarithm=*/true).with(kWidensHalves);
  table.add<CrossEntropy>("SoftmaxCrossEntropyWithLogits", "T, T -> T, T (loss | backprop)")
      .with(kWidensHalves);
  table
      .add<SparseCrossEntropy>("SparseSoftmaxCrossEntropyWithLogits",
                               "T, Tlabels -> T, T (loss | backprop)")
      .with(kWidensHalves);
}

}  // namespace treadle
