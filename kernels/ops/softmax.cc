// Softmax, its logarithm, and the losses made from them.
#include "kernels/simd/softmax.h"

#include <algorithm>
#include <array>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/work/axis_view.h"
#include "graph/base/interval.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/reduce.h"
#include "kernels/work/work.h"

namespace treadle {
namespace {

using enum Elementwise;

constexpr int64_t kBlockElements = 2048;    // with their scratch, they fit in the first-level cache
constexpr int64_t kMaxFusedLength = 65536;  // a longer row is worth sharing out

std::unique_ptr<Kernel> make_softmax_kernel(const AxisView& view, bool logarithm) {
  const simd::SoftmaxRows block{std::max<int64_t>(kBlockElements / view.length, 1), view.length,
                                logarithm,
                                simd::fold_function(simd::Fold::kMax, DType::kFloat32, 1),
                                simd::fold_function(simd::Fold::kAdd, DType::kFloat32, 1)};
  const int64_t count = view.outer;
  const int64_t grain = block.count * ceil_div(8 * kBlockElements, block.count * block.length);
  const int64_t pieces = ceil_div(count, grain);
  const KernelTraits traits{
      .cost = 50 + static_cast<double>(count) * (3 + 0.3 * static_cast<double>(view.length)),
      .in_place = 1};
  const auto run = [=, softmax = simd::softmax_function()](const KernelContext& context) {
    context.parallel_for(pieces, [&](int64_t piece, Worker& worker) {
      const int64_t end = std::min(count, (piece + 1) * grain);
      for (int64_t row = piece * grain; row < end; row += block.count) {
        simd::SoftmaxRows rows = block;
        rows.count = std::min(block.count, end - row);
        softmax(rows, context.input<float>(0) + row * rows.length,
                context.output<float>() + row * rows.length,
                worker.scratch<float>(rows.scratch_size()));
      }
    });
  };
  return make_kernel(traits, Described(Work::Softmax{count, view.length, logarithm}, run));
}

// Along the last axis.
Value softmax(Lowering& op, Value logits, bool logarithm) {
  const DType dtype = logits.dtype();
  if (dtype != DType::kFloat32 && dtype != DType::kFloat64) {
    fail("the logits must be float32 or float64, not {}", dtype);
  }
  if (logits.elements() == 0) return logits;
  const std::array axes{logits.rank() - 1};
  if (dtype == DType::kFloat32 && logits.shape().back() <= kMaxFusedLength) {
    return op.emit(make_softmax_kernel({logits.shape(), axes[0]}, logarithm), {logits},
                   logits.type());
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

// From the probabilities, their logarithms and int64 labels.
template <class T>
std::unique_ptr<Kernel> make_sparse_loss_kernel(int64_t rows, int64_t classes) {
  const double row_cost = 5 + cost_of_bytes(2 * static_cast<double>(classes * sizeof(T)));
  const int64_t grain = grain_for(row_cost);
  const auto run = [=](const KernelContext& context) {
    context.parallel_ranges(rows, grain, [&](int64_t begin, int64_t end) {
      T* const gradient = context.output<T>(1);
      std::copy_n(context.input<T>(0) + begin * classes, (end - begin) * classes,
                  gradient + begin * classes);
      for (int64_t row = begin; row < end; ++row) {
        const int64_t label = context.input<int64_t>(2)[row];
        if (label < 0 || label >= classes) {
          fail("label {} of row {} is out of range for {} classes", label, row, classes);
        }
        context.output<T>(0)[row] = 0 - context.input<T>(1)[row * classes + label];
        gradient[row * classes + label] -= 1;
      }
    });
  };
  return make_kernel({.cost = row_cost * static_cast<double>(rows)},
                     Described(Work::SparseLoss{dtype_of<T>(), rows, classes}, run));
}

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
    auto kernel = dispatch<float, double>(
        logits.dtype(), [&]<class T>(T) { return make_sparse_loss_kernel<T>(rows, classes); });
    for (const Value output : op.emit(std::move(kernel), inputs, outputs)) op.output(output);
  }
};

}  // namespace

void add_softmax_ops(OpTable& table) {
  table.add<Softmax>("Softmax", "T -> T", /*logarithm=*/false);
  table.add<Softmax>("LogSoftmax", "T -> T", /*logarithm=*/true);
  table.add<CrossEntropy>("SoftmaxCrossEntropyWithLogits", "T, T -> T, T");
  table.add<SparseCrossEntropy>("SparseSoftmaxCrossEntropyWithLogits", "T, Tlabels -> T, T");
}

}  // namespace treadle
