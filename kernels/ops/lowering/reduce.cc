// A reduction is a few steps, each of which folds one run of neighbouring axes. A long run is
// folded in chunks, whose results the next step folds in turn: a tree that the shape alone decides,
// which makes the sum parallel, repeatable and accurate at once.
#include "kernels/ops/lowering/reduce.h"

#include <algorithm>
#include <bitset>
#include <limits>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/work/axis_view.h"
#include "graph/base/interval.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/simd/fold.h"
#include "kernels/work/work.h"

namespace treadle {
namespace {

using simd::Fold;
using AxisSet = std::bitset<Shape::kMaxRank>;

constexpr int64_t kPieceElements = 32768;
constexpr int64_t kMinChunk = 128;  // so that the next step has little left to do

// [outer, length, inner] -> [outer, chunks, inner]
class FoldKernel final : public Kernel {
 public:
  FoldKernel(Fold fold, DType dtype, const AxisView& view)
      : function_(simd::fold_function(fold, dtype, view.inner)),
        fold_(fold),
        dtype_(dtype),
        view_(view),
        element_(static_cast<int64_t>(size_of(dtype))),
        width_(std::min(view.inner, simd::kMaxFoldBytes / element_)),
        strips_(ceil_div(view.inner, width_)),
        chunk_(std::min(view.length, std::max(kMinChunk, kPieceElements / width_))),
        chunks_(ceil_div(view.length, chunk_)),
        group_(strips_ * chunks_ > 1 ? 1 : ceil_div(kPieceElements, chunk_ * width_)),
        pieces_(ceil_div(view.outer, group_) * chunks_ * strips_) {}

  int64_t chunks() const { return chunks_; }
  void divide_by(double divisor) { divisor_ = divisor; }

  KernelTraits traits() const override {
    const int64_t bytes = view_.outer * (view_.length + chunks_) * view_.inner * element_;
    return {.cost = 10 + cost_of_bytes(static_cast<double>(bytes))};
  }

  std::shared_ptr<const Work> work() const override {
    return make_work(Work::Fold{fold_, dtype_, view_, chunk_, divisor_});
  }

  void run(const KernelContext& context) const override {
    const AxisView& v = view_;
    if (pieces_ == 1) {
      return function_({v.outer, v.length, v.inner, v.inner, divisor_}, context.input(0),
                       context.output());
    }
    context.parallel_for(pieces_, [&](int64_t piece, Worker&) {
      const int64_t column = piece % strips_ * width_;
      const int64_t chunk = piece / strips_ % chunks_;
      const int64_t first = piece / strips_ / chunks_ * group_;
      const int64_t row = chunk * chunk_;
      function_({std::min(group_, v.outer - first), std::min(chunk_, v.length - row), v.inner,
                 std::min(width_, v.inner - column), divisor_},
                context.input(0) + ((first * v.length + row) * v.inner + column) * element_,
                context.output() + ((first * chunks_ + chunk) * v.inner + column) * element_);
    });
  }

 private:
  simd::FoldFunction function_;
  Fold fold_;
  DType dtype_;
  AxisView view_;
  int64_t element_;  // bytes
  // A piece takes one strip of `inner`, one chunk of `length` and one group of `outer`.
  int64_t width_, strips_;
  int64_t chunk_, chunks_;
  int64_t group_, pieces_;
  double divisor_ = 1;
};

Fold fold_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::kSum:
    case Reduction::kMean: return Fold::kAdd;
    case Reduction::kProd: return Fold::kMul;
    case Reduction::kMax:
    case Reduction::kAny: return Fold::kMax;
    case Reduction::kMin:
    case Reduction::kAll: break;
  }
  return Fold::kMin;
}

// The reduction of no elements.
template <class T>
T identity_of(Reduction reduction) {
  using Limits = std::numeric_limits<T>;
  if (reduction == Reduction::kMean) return Limits::quiet_NaN();  // 0 for integers
  const Fold fold = fold_of(reduction);
  if (fold == Fold::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (fold != Fold::kMax) return fold == Fold::kMul;
  if constexpr (Limits::has_infinity) return -Limits::infinity();
  return Limits::lowest();
}

// The run of reduced axes with the most elements, as [first, last). Kept axes of size 1 may
// lie inside it, but its last axis is one to reduce.
std::pair<int, int> longest_run(const Shape& shape, AxisSet reduced) {
  std::pair<int, int> best;
  int64_t most = 1;
  int64_t length = 1;
  for (int first = 0, axis = 0; axis < shape.rank(); ++axis) {
    if (!reduced[axis] && shape[axis] != 1) {
      first = axis + 1;
      length = 1;
      continue;
    }
    length *= shape[axis];
    if (length > most) {
      most = length;
      best = {first, axis + 1};
    }
  }
  return best;
}

Value fold_axes(Lowering& op, Fold fold, Value value, AxisSet reduced, const Shape& result,
                double divisor) {
  while (value.elements() != result.elements()) {
    Shape shape = value.shape();
    const auto [first, last] = longest_run(shape, reduced);
    auto kernel = std::make_unique<FoldKernel>(fold, value.dtype(), AxisView(shape, first, last));
    for (int axis = first; axis < last; ++axis) shape.set(axis, 1);
    shape.set(last - 1, kernel->chunks());
    if (shape.elements() == result.elements()) kernel->divide_by(divisor);
    value = op.emit(std::move(kernel), {value}, {value.dtype(), shape});
  }
  return value;
}

}  // namespace

Value reduce(Lowering& op, Reduction reduction, Value value, std::span<const int> axes) {
  const DType dtype = value.dtype();
  const bool logical = reduction == Reduction::kAll || reduction == Reduction::kAny;
  const Tensor identity =
      logical ? dispatch<bool>(dtype,
                               [&](bool) { return Tensor::scalar(identity_of<bool>(reduction)); })
              : dispatch<float, double, int32_t, int64_t, uint8_t>(
                    dtype, [&]<class T>(T) { return Tensor::scalar(identity_of<T>(reduction)); });
  AxisSet reduced;
  Shape result = value.shape();
  for (const int axis : axes) {
    reduced.set(axis);
    result.set(axis, 1);
  }
  if (value.elements() == 0) return broadcast(op, op.constant(identity), result);
  if (value.elements() == result.elements()) return value;

  const int64_t count = value.elements() / result.elements();
  const auto fold = [&](Value operand, int64_t divisor) {
    return fold_axes(op, fold_of(reduction), operand, reduced, result,
                     static_cast<double>(divisor));
  };
  if (reduction == Reduction::kMean && is_integer(dtype)) {
    // In 64 bits, as in TensorFlow, so that the sum does not wrap.
    const Value sum = fold(cast(op, value, DType::kInt64), 1);
    return cast(op, map(op, Elementwise::kDiv, {sum, op.constant(Tensor::scalar(count))}), dtype);
  }
  if (reduction == Reduction::kProd && dtype == DType::kUInt8) {  // no vector multiplies bytes
    return cast(op, fold(cast(op, value, DType::kInt32), 1), dtype);
  }
  return fold(value, reduction == Reduction::kMean ? count : 1);
}

}  // namespace treadle
