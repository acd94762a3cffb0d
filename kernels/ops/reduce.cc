// Ops that combine the elements along axes.
#include "kernels/ops/lowering/reduce.h"

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/work/axis_view.h"

namespace treadle {
namespace {

Shape without_axes(const Shape& shape, std::span<const int> axes) {
  Shape rest;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) rest.push_back(shape[axis]);
  }
  return rest;
}

struct Reduce {
  Reduce(Attributes& attributes, Reduction reduction)
      : reduction(reduction), keep_dims(attributes.get<bool>("keep_dims", false)) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    const std::vector<int> axes = distinct_axes(resolve_ints(op, op.input(1)), x.rank());
    const Value y = reduce(op, reduction, x, axes);
    op.output(keep_dims ? y : op.reshape(y, without_axes(x.shape(), axes)));
  }

  OpenSizes infer(Inference& op) const {
    OpenSizes sizes = op.sizes(0);
    constexpr int64_t kGone = kOpenSize - 1;
    for (const int64_t axis : op.ints(1)) *axis_of(sizes, axis) = keep_dims ? 1 : kGone;
    std::erase(sizes, kGone);
    return sizes;
  }

  Reduction reduction;
  bool keep_dims;
};

struct BiasAddGrad {
  explicit BiasAddGrad(Attributes& attributes)
      : channels_first(attributes.choice("data_format", {"NHWC", "NCHW"}, "NHWC") == "NCHW") {}

  void lower(Lowering& op) const {
    const Value dy = op.input(0);
    require_min_rank(dy, 2, "the gradient");
    const AxisView view(dy.shape(), channels_first ? 1 : dy.rank() - 1);
    const Value by_channel = op.reshape(dy, {view.outer, view.length, view.inner});
    op.output(op.reshape(reduce(op, Reduction::kSum, by_channel, std::array{0, 2}), {view.length}));
  }

  bool channels_first;
};

}  // namespace

template <>
void add_ops<OpFamily::kReduce>(OpTable& table) {
  table.add<Reduce>("Sum", "T, Tidx -> T", Reduction::kSum).with(kWidensHalves);
  table.add<Reduce>("Mean", "T, Tidx -> T", Reduction::kMean).with(kWidensHalves);
  table.add<Reduce>("Prod", "T, Tidx -> T", Reduction::kProd).with(kWidensHalves);
  table.add<Reduce>("Max", "T, Tidx -> T", Reduction::kMax).with(kWidensHalves);
  table.add<Reduce>("Min", "T, Tidx -> T", Reduction::kMin).with(kWidensHalves);
  table.add<Reduce>("All", "bool, Tidx -> bool", Reduction::kAll);
  table.add<Reduce>("Any", "bool, Tidx -> bool", Reduction::kAny);
  table.add<BiasAddGrad>("BiasAddGrad", "T -> T").with(kWidensHalves);
}

}  // namespace treadle
